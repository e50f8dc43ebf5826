; Between Python and a kernel. A kernel gives a status: 0 done, 1 an exit, 2 its log is full, 3 an exception is set,
; 4 out of memory, and more if a list is too long.

; One call: the status that stops it, the clock when signals were last handled, and the list of its callbacks.
; The list is null where Python is not the caller.
%Context = type { i32, i32, ptr }
; What a store destroyed: its address, its size and the old bytes. A log starts with the number used and its capacity.
%Note = type { ptr, i64, [16 x i8] }

; Fresh pages cost more than most loops, so a few large blocks wait for the next call. A block starts with its size.
@spares = internal global [4 x ptr] zeroinitializer
@one_size = private constant [2 x i8] c"n\00"

; The two types, by name, so that the same object code serves every process.
@autoloop.float = external global i8
@autoloop.int = external global i8

declare i64 @PyList_Size(ptr)
declare ptr @PyList_GetItem(ptr, i64)
declare double @PyFloat_AsDouble(ptr)
declare i64 @PyLong_AsLongLong(ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)
declare i32 @clock()
declare i64 @llvm.uadd.sat.i64(i64, i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)

define i32 @autoloop.enter(ptr %kernel, ptr %operands, ptr %callbacks) {
start:
  %context = alloca %Context
  %count = call i64 @PyList_Size(ptr %operands)
  %table = alloca ptr, i64 %count
  %numbers = alloca i64, i64 %count
  br label %each
each:
  %k = phi i64 [0, %start], [%next, %unpack], [%next, %float], [%next, %int]
  %next = add i64 %k, 1
  %more = icmp slt i64 %k, %count
  br i1 %more, label %look, label %run
look:
  %object = call ptr @PyList_GetItem(ptr %operands, i64 %k)
  %slot = getelementptr ptr, ptr %table, i64 %k
  %number = getelementptr i64, ptr %numbers, i64 %k
  store ptr %number, ptr %slot
  ; An object's header ends with its type, and an array's data pointer comes next.
  %fields = getelementptr i8, ptr %object, i64 $HEADER
  %type.at = getelementptr ptr, ptr %fields, i64 -1
  %type = load i64, ptr %type.at
  %float.type = ptrtoint ptr @autoloop.float to i64
  %int.type = ptrtoint ptr @autoloop.int to i64
  %is_float = icmp eq i64 %type, %float.type
  %is_int = icmp eq i64 %type, %int.type
  %number.kind = select i1 %is_int, i32 2, i32 0
  %kind = select i1 %is_float, i32 1, i32 %number.kind
  switch i32 %kind, label %unpack [i32 1, label %float  i32 2, label %int]
float:
  %real = call double @PyFloat_AsDouble(ptr %object)
  store double %real, ptr %number
  br label %each
int:
  %whole = call i64 @PyLong_AsLongLong(ptr %object)
  store i64 %whole, ptr %number
  br label %each
unpack:
  %data = load ptr, ptr %fields
  store ptr %data, ptr %slot
  br label %each
run:
  %fresh = insertvalue %Context zeroinitializer, ptr %callbacks, 2
  store %Context %fresh, ptr %context
  %thread = call ptr @PyEval_SaveThread()
  %status = call i32 %kernel(ptr %table, ptr %context, i32 0)
  call void @PyEval_RestoreThread(ptr %thread)
  ret i32 %status
}

; Taking the GIL may mean waiting for another thread, so signals are handled only twenty times a second.
define i32 @autoloop.poll(ptr %context, i32 %worker) {
  %stop = load atomic i32, ptr %context monotonic, align 4
  %callbacks.at = getelementptr %Context, ptr %context, i32 0, i32 2
  %callbacks = load ptr, ptr %callbacks.at
  %either = or i32 %stop, %worker
  %is_caller = icmp eq i32 %either, 0
  %is_python = icmp ne ptr %callbacks, null
  %listens = and i1 %is_caller, %is_python
  br i1 %listens, label %time, label %answer
time:
  %then.at = getelementptr %Context, ptr %context, i32 0, i32 1
  %then = load i32, ptr %then.at
  %now = call i32 @clock()
  %passed = sub i32 %now, %then
  %is_due = icmp uge i32 %passed, $PATIENCE
  br i1 %is_due, label %signals, label %answer
signals:
  store i32 %now, ptr %then.at
  %state = call i32 @PyGILState_Ensure()
  %result = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %state)
  %raised = icmp ne i32 %result, 0
  br i1 %raised, label %interrupted, label %answer
interrupted:
  store atomic i32 3, ptr %context monotonic, align 4
  ret i32 3
answer:
  ret i32 %stop
}

define i32 @autoloop.call(ptr %context, i64 %number, ptr %table) {
  %callbacks.at = getelementptr %Context, ptr %context, i32 0, i32 2
  %callbacks = load ptr, ptr %callbacks.at
  %state = call i32 @PyGILState_Ensure()
  %callback = call ptr @PyList_GetItem(ptr %callbacks, i64 %number)
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %callback, ptr @one_size, ptr %table)
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %state)
  %raised = icmp eq ptr %result, null
  %status = select i1 %raised, i32 3, i32 0
  ret i32 %status
}

; Memory in place of the old, or null. If `number` is not negative, that callback gives it, as an array that it keeps.
define ptr @autoloop.renew(ptr %context, i64 %number, ptr %old, i64 %size, i1 %keeps) {
  %is_result = icmp sge i64 %number, 0
  br i1 %is_result, label %python, label %own
own:
  %is_first = icmp eq ptr %old, null
  %earlier = getelementptr i8, ptr %old, i64 -16
  br i1 %is_first, label %borrow, label %measure
borrow:
  %slot = call ptr @spare_of(i64 %number)
  %spare = atomicrmw xchg ptr %slot, ptr null acquire
  %has_none = icmp eq ptr %spare, null
  br i1 %has_none, label %replace, label %measure
measure:
  %block = phi ptr [%earlier, %own], [%spare, %borrow]
  %room = load i64, ptr %block
  %fits = icmp uge i64 %room, %size
  br i1 %fits, label %give, label %choose
choose:
  br i1 %keeps, label %grow, label %replace
replace:
  %useless = phi ptr [null, %borrow], [%block, %choose]
  call void @free(ptr %useless)
  br label %grow
grow:
  %kept = phi ptr [%block, %choose], [null, %replace]
  %total = call i64 @llvm.uadd.sat.i64(i64 %size, i64 16)
  %grown = call ptr @realloc(ptr %kept, i64 %total)
  %is_short = icmp eq ptr %grown, null
  br i1 %is_short, label %fail, label %label
fail:
  call void @free(ptr %kept)
  ret ptr null
label:
  store i64 %size, ptr %grown
  br label %give
give:
  %whole = phi ptr [%block, %measure], [%grown, %label]
  %start = getelementptr i8, ptr %whole, i64 16
  ret ptr %start
python:
  %callbacks.at = getelementptr %Context, ptr %context, i32 0, i32 2
  %callbacks = load ptr, ptr %callbacks.at
  %state = call i32 @PyGILState_Ensure()
  %callback = call ptr @PyList_GetItem(ptr %callbacks, i64 %number)
  %array = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %callback, ptr @one_size, i64 %size)
  %raised = icmp eq ptr %array, null
  br i1 %raised, label %done, label %unpack
unpack:
  %fields = getelementptr i8, ptr %array, i64 $HEADER
  %data = load ptr, ptr %fields
  call void @Py_DecRef(ptr %array)
  br label %done
done:
  %memory = phi ptr [null, %python], [%data, %unpack]
  call void @PyGILState_Release(i32 %state)
  ret ptr %memory
}

define void @autoloop.release(i64 %number, ptr %memory) {
start:
  %is_result = icmp sge i64 %number, 0
  %is_none = icmp eq ptr %memory, null
  %is_not_ours = or i1 %is_result, %is_none
  br i1 %is_not_ours, label %done, label %measure
measure:
  %block = getelementptr i8, ptr %memory, i64 -16
  %size = load i64, ptr %block
  %above = sub i64 %size, 1048576
  %is_worth_it = icmp ult i64 %above, $MOST_SPARE_BYTES
  br i1 %is_worth_it, label %keep, label %drop
keep:
  %slot = call ptr @spare_of(i64 %number)
  %before = atomicrmw xchg ptr %slot, ptr %block acq_rel
  br label %drop
drop:
  %useless = phi ptr [%block, %measure], [%before, %keep]
  call void @free(ptr %useless)
  br label %done
done:
  ret void
}

define internal ptr @spare_of(i64 %number) {
  %which = and i64 %number, 3
  %slot = getelementptr ptr, ptr @spares, i64 %which
  ret ptr %slot
}

; Whether the log is full. If not, it gains the bytes at the address.
define i1 @autoloop.note(ptr %log, ptr %address, i64 %size) {
  %used = load i64, ptr %log
  %capacity.at = getelementptr i64, ptr %log, i64 1
  %capacity = load i64, ptr %capacity.at
  %full = icmp sge i64 %used, %capacity
  br i1 %full, label %done, label %keep
keep:
  %number = add i64 %used, 1
  store i64 %number, ptr %log
  %note = getelementptr %Note, ptr %log, i64 %number
  %size.at = getelementptr %Note, ptr %note, i32 0, i32 1
  %bytes = getelementptr %Note, ptr %note, i32 0, i32 2
  store ptr %address, ptr %note
  store i64 %size, ptr %size.at
  call void @llvm.memcpy(ptr %bytes, ptr %address, i64 %size, i1 false)
  br label %done
done:
  ret i1 %full
}

define void @autoloop.undo(ptr %log) {
start:
  %used = load i64, ptr %log
  br label %each
each:
  %number = phi i64 [%used, %start], [%earlier, %restore]
  %earlier = sub i64 %number, 1
  %more = icmp sgt i64 %number, 0
  br i1 %more, label %restore, label %done
restore:
  %note = getelementptr %Note, ptr %log, i64 %number
  %size.at = getelementptr %Note, ptr %note, i32 0, i32 1
  %bytes = getelementptr %Note, ptr %note, i32 0, i32 2
  %address = load ptr, ptr %note
  %size = load i64, ptr %size.at
  call void @llvm.memcpy(ptr %address, ptr %bytes, i64 %size, i1 false)
  br label %each
done:
  ret void
}
