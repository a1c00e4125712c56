; What a call of printf needs on the device. interface/src/printf describes the buffer.

@__ochre_printf_null = linkonce_odr addrspace(4) constant [7 x i8] c"(null)\00"

declare ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()

; Reserves a record, or returns null if the buffer is full. LLVM's own lowering calls this too.
define linkonce_odr ptr addrspace(1) @__printf_alloc(i32 %size) nounwind {
entry:
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %hidden_printf_buffer = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 72
  %buffer = load ptr addrspace(1), ptr addrspace(4) %hidden_printf_buffer, align 8
  %capacity_field = getelementptr inbounds i8, ptr addrspace(1) %buffer, i64 4
  %capacity = load i32, ptr addrspace(1) %capacity_field, align 4
  ; Once the buffer has overflowed the count stops, so that it cannot wrap.
  %seen = load atomic i32, ptr addrspace(1) %buffer syncscope("agent") monotonic, align 4
  %overflowed = icmp ugt i32 %seen, %capacity
  br i1 %overflowed, label %full, label %reserve
reserve:
  %start = atomicrmw add ptr addrspace(1) %buffer, i32 %size syncscope("agent") monotonic, align 4
  %offset = zext i32 %start to i64
  %records = getelementptr inbounds i8, ptr addrspace(1) %buffer, i64 8
  %record = getelementptr i8, ptr addrspace(1) %records, i64 %offset
  %room = call i32 @llvm.usub.sat.i32(i32 %capacity, i32 %start)
  %fits = icmp ule i32 %size, %room
  br i1 %fits, label %done, label %too_long
too_long:
  %is_first_dropped = icmp uge i32 %room, 4
  br i1 %is_first_dropped, label %terminate, label %full
terminate:
  store i32 0, ptr addrspace(1) %record, align 4
  br label %full
done:
  ret ptr addrspace(1) %record
full:
  ret ptr addrspace(1) null
}

; The bytes that a string takes in a record, with its zero and its padding.
define linkonce_odr i32 @__ochre_printf_measure(ptr %string) nounwind {
entry:
  %is_null = icmp eq ptr %string, null
  %text = select i1 %is_null,
                 ptr addrspacecast (ptr addrspace(4) @__ochre_printf_null to ptr), ptr %string
  br label %next
next:
  %index = phi i32 [ 0, %entry ], [ %length, %next ]
  %from = getelementptr inbounds i8, ptr %text, i32 %index
  %byte = load i8, ptr %from
  %length = add nuw nsw i32 %index, 1
  %ended = icmp eq i8 %byte, 0
  br i1 %ended, label %done, label %next
done:
  %rounded = add i32 %length, 3
  %size = and i32 %rounded, -4
  ret i32 %size
}

; Copies a string that measured `size`. If it has changed since, the copy still stays within that.
define linkonce_odr void @__ochre_printf_copy(ptr addrspace(1) %field, ptr %string, i32 %size)
    nounwind {
entry:
  %is_null = icmp eq ptr %string, null
  %text = select i1 %is_null,
                 ptr addrspacecast (ptr addrspace(4) @__ochre_printf_null to ptr), ptr %string
  br label %next
next:
  %index = phi i32 [ 0, %entry ], [ %length, %next ]
  %from = getelementptr inbounds i8, ptr %text, i32 %index
  %to = getelementptr inbounds i8, ptr addrspace(1) %field, i32 %index
  %byte = load i8, ptr %from
  store i8 %byte, ptr addrspace(1) %to
  %length = add nuw nsw i32 %index, 1
  %ended = icmp eq i8 %byte, 0
  %filled = icmp eq i32 %length, %size
  %stop = or i1 %ended, %filled
  br i1 %stop, label %done, label %next
done:
  ret void
}
