; Between XLA and a kernel. The types are the starts of those in jaxlib's `xla/ffi/api/c_api.h`.

%Version = type { i64, ptr, i32, i32 }
%Api = type { i64, ptr, %Version, ptr, ptr }                ; The last makes an error.
%Buffers = type { i64, ptr, i64, ptr, ptr }                 ; The third is their number, and the last their addresses.
%Buffer = type { i64, ptr, i32, ptr }                       ; The last is the data.
%Frame = type { i64, ptr, ptr, ptr, i32, %Buffers, %Buffers }  ; An extension, the API, ..., the operands, the results.
%Extension = type { i64, i32, ptr, ptr }                    ; Of type 1, it ends with the metadata to fill in.
%Metadata = type { i64, %Version, i32 }
%Error = type { i64, ptr, ptr, i32 }
%Context = type { i32, i32, ptr }

@usual = internal global [64 x i64] zeroinitializer, align 16
@message = private constant [38 x i8] c"autoloop could not finish a loop nest\00"

declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)

; XLA's threads flush subnormal numbers to zero, so a kernel runs in the floating-point state that Python had.
define void @autoloop.note_environment() {
  call i32 @fegetenv(ptr @usual)
  ret void
}

define internal ptr @list_data(ptr %buffers, ptr %table) {
start:
  %fields = load %Buffers, ptr %buffers
  %count = extractvalue %Buffers %fields, 2
  %list = extractvalue %Buffers %fields, 4
  br label %each
each:
  %k = phi i64 [0, %start], [%next, %copy]
  %next = add i64 %k, 1
  %slot = getelementptr ptr, ptr %table, i64 %k
  %more = icmp slt i64 %k, %count
  br i1 %more, label %copy, label %done
copy:
  %buffer.at = getelementptr ptr, ptr %list, i64 %k
  %buffer = load ptr, ptr %buffer.at
  %data.at = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %data.at
  store ptr %data, ptr %slot
  br label %each
done:
  ret ptr %slot
}

; If the kernel takes an exit, `rescue` is given the same table. It answers 1 once the results are in place, and
; else 0 or the address of a message.
define ptr @autoloop.handle(ptr %frame, ptr %kernel, ptr %rescue, i64 %count) {
  %context = alloca %Context
  %environment = alloca [64 x i64], align 16
  %error = alloca %Error
  %table = alloca ptr, i64 %count
  %extension.at = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension.at
  %is_plain = icmp eq ptr %extension, null
  br i1 %is_plain, label %run, label %look
look:
  %type.at = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %type = load i32, ptr %type.at
  %is_question = icmp eq i32 %type, 1
  br i1 %is_question, label %answer, label %run
answer:
  %metadata.at = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.at
  %version = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  %traits = getelementptr %Metadata, ptr %metadata, i32 0, i32 2
  store %Version { i64 24, ptr null, i32 0, i32 $MINOR }, ptr %version
  store i32 0, ptr %traits
  ret ptr null
run:
  %operands = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %results = getelementptr %Frame, ptr %frame, i32 0, i32 6
  %rest = call ptr @list_data(ptr %operands, ptr %table)
  call ptr @list_data(ptr %results, ptr %rest)
  store %Context zeroinitializer, ptr %context
  call i32 @fegetenv(ptr %environment)
  call i32 @fesetenv(ptr @usual)
  %status = call i32 %kernel(ptr %table, ptr %context, i32 0)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %end, label %again
again:
  %reply = call i64 %rescue(ptr %table)
  br label %end
end:
  %outcome = phi i64 [1, %run], [%reply, %again]
  call i32 @fesetenv(ptr %environment)
  %finished = icmp eq i64 %outcome, 1
  br i1 %finished, label %done, label %fail
done:
  ret ptr null
fail:
  %api.at = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %api = load ptr, ptr %api.at
  %make.at = getelementptr %Api, ptr %api, i32 0, i32 4
  %make = load ptr, ptr %make.at
  %given = inttoptr i64 %outcome to ptr
  %has_none = icmp eq i64 %outcome, 0
  %text = select i1 %has_none, ptr @message, ptr %given
  %filled = insertvalue %Error { i64 28, ptr null, ptr null, i32 10 }, ptr %text, 2
  store %Error %filled, ptr %error
  %made = call ptr %make(ptr %error)
  ret ptr %made
}
