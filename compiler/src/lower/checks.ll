; What the code under checks/ calls on the device. analysis/src/buffer.rs describes the buffer.

declare ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
declare i64 @_Z12get_group_idj(i32)
declare i64 @_Z14get_num_groupsj(i32)
declare i64 @_Z14get_local_sizej(i32)
declare i64 @_Z19get_local_linear_idv()

; One of the buffer's first words, which do not change during a launch.
define i64 @__ochre_check_word(i32 %index) #0 {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %hidden_buffer = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 24
  %buffer = load ptr addrspace(4), ptr addrspace(4) %hidden_buffer, align 8, !invariant.load !0
  %field = getelementptr inbounds i64, ptr addrspace(4) %buffer, i32 %index
  %word = load i64, ptr addrspace(4) %field, align 8, !invariant.load !0
  ret i64 %word
}

define i64 @__ochre_check_findings() #0 {
  %address = call i64 @__ochre_check_word(i32 4)
  ret i64 %address
}

; One field of an argument's bounds.
define i64 @__ochre_check_argument(i32 %argument, i32 %field) #0 {
  %before = mul i32 %argument, 4
  %within = add i32 %before, %field
  %index = add i32 %within, 5
  %word = call i64 @__ochre_check_word(i32 %index)
  ret i64 %word
}

define i32 @__ochre_check_item() #0 {
  %id = call i64 @_Z19get_local_linear_idv()
  %item = trunc i64 %id to i32
  ret i32 %item
}

define i32 @__ochre_check_group() #0 {
  %x = call i64 @_Z12get_group_idj(i32 0)
  %y = call i64 @_Z12get_group_idj(i32 1)
  %z = call i64 @_Z12get_group_idj(i32 2)
  %width = call i64 @_Z14get_num_groupsj(i32 0)
  %height = call i64 @_Z14get_num_groupsj(i32 1)
  %rows_before = mul i64 %z, %height
  %row = add i64 %rows_before, %y
  %groups_before = mul i64 %row, %width
  %id = add i64 %groups_before, %x
  %group = trunc i64 %id to i32
  ret i32 %group
}

define i64 @__ochre_check_group_size() #0 {
  %x = call i64 @_Z14get_local_sizej(i32 0)
  %y = call i64 @_Z14get_local_sizej(i32 1)
  %z = call i64 @_Z14get_local_sizej(i32 2)
  %area = mul i64 %x, %y
  %size = mul i64 %area, %z
  ret i64 %size
}

; The last allocation that starts at or before the address, or else the first. There always is one.
define <3 x i64> @__ochre_check_allocation(i64 %address) #0 {
entry:
  %table_address = call i64 @__ochre_check_word(i32 0)
  %table = inttoptr i64 %table_address to ptr addrspace(4)
  %wide_count = call i64 @__ochre_check_word(i32 1)
  %count = trunc i64 %wide_count to i32
  br label %search
search:
  %first = phi i32 [ 0, %entry ], [ %next_first, %search ]
  %left = phi i32 [ %count, %entry ], [ %next_left, %search ]
  %half = lshr i32 %left, 1
  %middle = add i32 %first, %half
  %candidate = getelementptr inbounds [3 x i64], ptr addrspace(4) %table, i32 %middle
  %start = load i64, ptr addrspace(4) %candidate, align 8, !invariant.load !0
  %is_reached = icmp ule i64 %start, %address
  %next_first = select i1 %is_reached, i32 %middle, i32 %first
  %next_left = sub i32 %left, %half
  %goes_on = icmp ugt i32 %next_left, 1
  br i1 %goes_on, label %search, label %done
done:
  %found = getelementptr inbounds [3 x i64], ptr addrspace(4) %table, i32 %next_first
  %allocation = load <3 x i64>, ptr addrspace(4) %found, align 8, !invariant.load !0
  ret <3 x i64> %allocation
}

; Counts a bad access, and keeps the details of a site's first. It has no branch, because there is
; a copy of it for every access.
define void @__ochre_check_report(i32 %site, i32 %group, i32 %item, i32 %object, i32 %size,
                                  i64 %offset, i64 %object_size) #0 {
  %counts_address = call i64 @__ochre_check_word(i32 2)
  %counts = inttoptr i64 %counts_address to ptr addrspace(1)
  %count = getelementptr inbounds i64, ptr addrspace(1) %counts, i32 %site
  %before = atomicrmw add ptr addrspace(1) %count, i64 1 syncscope("agent") monotonic, align 8
  %is_first = icmp eq i64 %before, 0
  %own_slot = add i32 %site, 1
  %slot = select i1 %is_first, i32 %own_slot, i32 0
  %examples_address = call i64 @__ochre_check_word(i32 3)
  %examples = inttoptr i64 %examples_address to ptr addrspace(1)
  %example = getelementptr inbounds [4 x i64], ptr addrspace(1) %examples, i32 %slot
  %with_group = insertelement <4 x i32> poison, i32 %group, i32 0
  %with_item = insertelement <4 x i32> %with_group, i32 %item, i32 1
  %with_object = insertelement <4 x i32> %with_item, i32 %object, i32 2
  %who = insertelement <4 x i32> %with_object, i32 %size, i32 3
  store <4 x i32> %who, ptr addrspace(1) %example, align 8
  %with_offset = insertelement <2 x i64> poison, i64 %offset, i32 0
  %where = insertelement <2 x i64> %with_offset, i64 %object_size, i32 1
  %second_half = getelementptr inbounds i8, ptr addrspace(1) %example, i64 16
  store <2 x i64> %where, ptr addrspace(1) %second_half, align 8
  ret void
}

attributes #0 = { alwaysinline nounwind "ochre-check-support" }

!0 = !{}
