; One pool of workers for the process. It serves one loop at a time; a second caller runs its own chunks.
;
; The ticket says which chunks are left: the first in bits 0 to 15, the end in bits 16 to 31, and above them how many
; threads may take part. The caller takes chunks from the front and the workers from the back, so that loops which
; follow each other find their data in the same cache.

%Job = type { ptr, ptr, ptr, i32 }   ; The function, its captures, the context, and whether an exit stops the rest.
%Worker = type { i32, ptr }          ; Whether it sleeps, and the lock that it sleeps on. The caller is number 0.

@busy = internal global i32 0, align 64
@started = internal global i64 0
@workers = internal global [64 x %Worker] zeroinitializer, align 64
@ticket = internal global i64 0, align 64
@job = internal global %Job zeroinitializer
@finished = internal global i64 0, align 64
@outcome = internal global i32 0

declare i64 @PyThread_start_new_thread(ptr, ptr)
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)
declare i32 @autoloop.poll(ptr, i32)

define void @autoloop.forget_workers() {
  store i32 0, ptr @busy
  store i64 0, ptr @started
  store i64 0, ptr @ticket
  ret void
}

define internal i1 @is_open(i64 %ticket, i64 %worker) {
  %first = and i64 %ticket, 65535
  %upper = lshr i64 %ticket, 16
  %end = and i64 %upper, 65535
  %threads = lshr i64 %ticket, 32
  %has_chunks = icmp ult i64 %first, %end
  %is_invited = icmp ult i64 %worker, %threads
  %open = and i1 %has_chunks, %is_invited
  ret i1 %open
}

; Run chunks until none is left. Whether there was any.
define internal i1 @take_chunks(i64 %worker) noinline {
start:
  %is_caller = icmp eq i64 %worker, 0
  %number = trunc i64 %worker to i32
  br label %look
look:
  %worked = phi i1 [false, %start], [%worked, %claim], [true, %count]
  %ticket = load atomic i64, ptr @ticket monotonic, align 8
  %open = call i1 @is_open(i64 %ticket, i64 %worker)
  br i1 %open, label %claim, label %done
claim:
  %change = select i1 %is_caller, i64 1, i64 -65536
  %rest = add i64 %ticket, %change
  %pair = cmpxchg ptr @ticket, i64 %ticket, i64 %rest acquire monotonic
  %won = extractvalue { i64, i1 } %pair, 1
  br i1 %won, label %read, label %look
read:
  %back = lshr i64 %rest, 16
  %field = select i1 %is_caller, i64 %ticket, i64 %back
  %chunk = and i64 %field, 65535
  %job = load %Job, ptr @job
  %function = extractvalue %Job %job, 0
  %captures = extractvalue %Job %job, 1
  %context = extractvalue %Job %job, 2
  %cancels = extractvalue %Job %job, 3
  %stop = load atomic i32, ptr %context monotonic, align 4
  %goes = icmp eq i32 %stop, 0
  br i1 %goes, label %run, label %count
run:
  %status = call i32 %function(ptr %captures, ptr %context, i32 %number, i64 %chunk)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %count, label %fail
fail:
  %cancel = mul i32 %status, %cancels
  atomicrmw max ptr @outcome, i32 %status monotonic
  atomicrmw max ptr %context, i32 %cancel monotonic
  br label %count
count:
  atomicrmw add ptr @finished, i64 1 release
  br label %look
done:
  ret i1 %worked
}

; Spin for a moment after each loop, since another often follows. Then sleep.
define internal void @serve(ptr %argument) {
start:
  %worker = ptrtoint ptr %argument to i64
  %sleeps = getelementptr %Worker, ptr @workers, i64 %worker
  %lock.at = getelementptr %Worker, ptr @workers, i64 %worker, i32 1
  %lock = load ptr, ptr %lock.at
  br label %spin
spin:
  %spins = phi i32 [0, %start], [%next, %spin], [0, %rouse], [0, %sleep]
  %worked = call i1 @take_chunks(i64 %worker)
  $PAUSE
  %more = add i32 %spins, 1
  %next = select i1 %worked, i32 0, i32 %more
  %patient = icmp ult i32 %next, $SPINS
  br i1 %patient, label %spin, label %doze
doze:
  store atomic i32 1, ptr %sleeps seq_cst, align 4
  %ticket = load atomic i64, ptr @ticket seq_cst, align 8
  %open = call i1 @is_open(i64 %ticket, i64 %worker)
  br i1 %open, label %rouse, label %sleep
rouse:
  ; Whoever clears the flag releases the lock, and each release is matched by one acquisition.
  %flag = atomicrmw xchg ptr %sleeps, i32 0 seq_cst
  %unseen = icmp eq i32 %flag, 1
  br i1 %unseen, label %spin, label %sleep
sleep:
  call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 -1, i32 0)
  br label %spin
}

; Start the workers that are missing, and wake those that sleep. The caller only gets a lock, to doze on.
define internal void @summon(i64 %threads) {
start:
  br label %each
each:
  %worker = phi i64 [0, %start], [%next, %nudge], [%next, %wake], [%next, %enrol], [%next, %launch]
  %next = add i64 %worker, 1
  %sleeps = getelementptr %Worker, ptr @workers, i64 %worker
  %lock.at = getelementptr %Worker, ptr @workers, i64 %worker, i32 1
  %more = icmp ult i64 %worker, %threads
  br i1 %more, label %look, label %done
look:
  %started = load i64, ptr @started
  %exists = icmp ult i64 %worker, %started
  br i1 %exists, label %nudge, label %make
make:
  %new = call ptr @PyThread_allocate_lock()
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %done, label %enrol
enrol:
  call i32 @PyThread_acquire_lock_timed(ptr %new, i64 0, i32 0)
  store ptr %new, ptr %lock.at
  store i32 0, ptr %sleeps
  store i64 %next, ptr @started
  %is_caller = icmp eq i64 %worker, 0
  br i1 %is_caller, label %each, label %launch
launch:
  ; If the thread cannot start, the others take its chunks.
  %argument = inttoptr i64 %worker to ptr
  call i64 @PyThread_start_new_thread(ptr @serve, ptr %argument)
  br label %each
nudge:
  %flag = atomicrmw xchg ptr %sleeps, i32 0 seq_cst
  %slept = icmp eq i32 %flag, 1
  br i1 %slept, label %wake, label %each
wake:
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %each
done:
  ret void
}

define internal i32 @alone(ptr %function, ptr %captures, ptr %context, i64 %chunks, i32 %cancels) {
start:
  br label %each
each:
  %chunk = phi i64 [0, %start], [%next, %each]
  %before = phi i32 [0, %start], [%worst, %each]
  %status = call i32 %function(ptr %captures, ptr %context, i32 0, i64 %chunk)
  %worst = call i32 @llvm.smax(i32 %before, i32 %status)
  %next = add i64 %chunk, 1
  %gravity = add i32 %worst, %cancels
  %goes = icmp slt i32 %gravity, 2
  %more = icmp slt i64 %next, %chunks
  %again = and i1 %goes, %more
  br i1 %again, label %each, label %done
done:
  ret i32 %worst
}

define i32 @autoloop.share(ptr %function, ptr %captures, ptr %context, i64 %chunks, i64 %most, i32 %cancels) {
start:
  %threads = call i64 @llvm.smin(i64 %chunks, i64 %most)
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %ask, label %serial
ask:
  %was = atomicrmw xchg ptr @busy, i32 1 acquire
  %free = icmp eq i32 %was, 0
  br i1 %free, label %post, label %serial
serial:
  %own = call i32 @alone(ptr %function, ptr %captures, ptr %context, i64 %chunks, i32 %cancels)
  ret i32 %own
post:
  %job.0 = insertvalue %Job poison, ptr %function, 0
  %job.1 = insertvalue %Job %job.0, ptr %captures, 1
  %job.2 = insertvalue %Job %job.1, ptr %context, 2
  %job = insertvalue %Job %job.2, i32 %cancels, 3
  store %Job %job, ptr @job
  store i64 0, ptr @finished
  store i32 0, ptr @outcome
  %end = shl i64 %chunks, 16
  %invited = shl i64 %threads, 32
  %ticket = or i64 %end, %invited
  store atomic i64 %ticket, ptr @ticket seq_cst, align 8
  call void @summon(i64 %threads)
  call i1 @take_chunks(i64 0)
  br label %wait
wait:
  %spins = phi i64 [0, %post], [%next, %spin], [%next, %doze]
  %next = add i64 %spins, 1
  %finished = load atomic i64, ptr @finished acquire, align 8
  %complete = icmp eq i64 %finished, %chunks
  br i1 %complete, label %done, label %spin
spin:
  $PAUSE
  %patient = icmp ult i64 %spins, $SPINS
  br i1 %patient, label %wait, label %doze
doze:
  %lock.at = getelementptr %Worker, ptr @workers, i64 0, i32 1
  %lock = load ptr, ptr %lock.at
  call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 20, i32 0)
  call i32 @autoloop.poll(ptr %context, i32 0)
  br label %wait
done:
  %outcome = load i32, ptr @outcome
  %stop = load atomic i32, ptr %context monotonic, align 4
  %status = call i32 @llvm.smax(i32 %outcome, i32 %stop)
  store atomic i32 0, ptr @busy release, align 4
  ret i32 %status
}
