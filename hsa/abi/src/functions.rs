//! The signatures of the HSA functions that Ochre uses. ROCr has had all of them since 5.2.

/// Calls `$callback!` once, with every function as `fn name(argument: Type, ...) -> Type;` (no
/// arrow for `void`).
///
/// The caller must have this crate's items and `core::ffi::{c_char, c_int, c_void}` in scope. The
/// matcher is: `$(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*`
#[macro_export]
macro_rules! for_each_hsa_function {
    ($callback:ident) => {
        $callback! {
            fn hsa_init() -> hsa_status_t;
            fn hsa_shut_down() -> hsa_status_t;
            fn hsa_status_string(status: hsa_status_t, string: *mut *const c_char) -> hsa_status_t;
            fn hsa_system_get_info(
                attribute: hsa_system_info_t, value: *mut c_void
            ) -> hsa_status_t;
            fn hsa_iterate_agents(
                callback: hsa_iterate_callback_t<hsa_agent_t>, data: *mut c_void
            ) -> hsa_status_t;
            fn hsa_agent_get_info(
                agent: hsa_agent_t, attribute: hsa_agent_info_t, value: *mut c_void
            ) -> hsa_status_t;
            fn hsa_agent_iterate_isas(
                agent: hsa_agent_t, callback: hsa_iterate_callback_t<hsa_isa_t>, data: *mut c_void
            ) -> hsa_status_t;
            fn hsa_isa_get_info_alt(
                isa: hsa_isa_t, attribute: hsa_isa_info_t, value: *mut c_void
            ) -> hsa_status_t;
            fn hsa_amd_register_system_event_handler(
                callback: hsa_amd_system_event_callback_t, data: *mut c_void
            ) -> hsa_status_t;

            fn hsa_amd_agent_iterate_memory_pools(
                agent: hsa_agent_t, callback: hsa_iterate_callback_t<hsa_amd_memory_pool_t>,
                data: *mut c_void
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_get_info(
                pool: hsa_amd_memory_pool_t, attribute: hsa_amd_memory_pool_info_t,
                value: *mut c_void
            ) -> hsa_status_t;
            fn hsa_amd_agent_memory_pool_get_info(
                agent: hsa_agent_t, pool: hsa_amd_memory_pool_t,
                attribute: hsa_amd_agent_memory_pool_info_t,
                value: *mut c_void
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_allocate(
                pool: hsa_amd_memory_pool_t, size: usize, flags: u32, ptr: *mut *mut c_void
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_free(ptr: *mut c_void) -> hsa_status_t;
            fn hsa_amd_agents_allow_access(
                num_agents: u32, agents: *const hsa_agent_t, flags: *const u32, ptr: *const c_void
            ) -> hsa_status_t;
            fn hsa_amd_memory_lock(
                host_ptr: *mut c_void, size: usize, agents: *mut hsa_agent_t, num_agents: c_int,
                agent_ptr: *mut *mut c_void
            ) -> hsa_status_t;
            fn hsa_amd_memory_lock_to_pool(
                host_ptr: *mut c_void, size: usize, agents: *mut hsa_agent_t, num_agents: c_int,
                pool: hsa_amd_memory_pool_t, flags: u32, agent_ptr: *mut *mut c_void
            ) -> hsa_status_t;
            fn hsa_amd_memory_unlock(host_ptr: *mut c_void) -> hsa_status_t;
            fn hsa_amd_pointer_info(
                ptr: *const c_void, info: *mut hsa_amd_pointer_info_t, alloc: hsa_allocator_t,
                num_agents_accessible: *mut u32, accessible: *mut *mut hsa_agent_t
            ) -> hsa_status_t;
            fn hsa_amd_memory_async_copy(
                dst: *mut c_void, dst_agent: hsa_agent_t, src: *const c_void,
                src_agent: hsa_agent_t, size: usize,
                num_dep_signals: u32, dep_signals: *const hsa_signal_t,
                completion_signal: hsa_signal_t
            ) -> hsa_status_t;
            fn hsa_amd_memory_async_copy_rect(
                dst: *const hsa_pitched_ptr_t, dst_offset: *const hsa_dim3_t,
                src: *const hsa_pitched_ptr_t,
                src_offset: *const hsa_dim3_t, range: *const hsa_dim3_t, copy_agent: hsa_agent_t,
                direction: hsa_amd_copy_direction_t, num_dep_signals: u32,
                dep_signals: *const hsa_signal_t,
                completion_signal: hsa_signal_t
            ) -> hsa_status_t;
            fn hsa_amd_memory_fill(ptr: *mut c_void, value: u32, count: usize) -> hsa_status_t;
            fn hsa_memory_copy(dst: *mut c_void, src: *const c_void, size: usize) -> hsa_status_t;

            fn hsa_ext_image_create_with_layout(
                agent: hsa_agent_t, description: *const hsa_ext_image_descriptor_t,
                data: *const c_void, access: hsa_access_permission_t,
                layout: hsa_ext_image_data_layout_t, row_pitch: usize, slice_pitch: usize,
                image: *mut hsa_ext_image_t
            ) -> hsa_status_t;
            fn hsa_ext_image_destroy(agent: hsa_agent_t, image: hsa_ext_image_t) -> hsa_status_t;
            fn hsa_ext_sampler_create(
                agent: hsa_agent_t, description: *const hsa_ext_sampler_descriptor_t,
                sampler: *mut hsa_ext_sampler_t
            ) -> hsa_status_t;
            fn hsa_ext_sampler_destroy(
                agent: hsa_agent_t, sampler: hsa_ext_sampler_t
            ) -> hsa_status_t;

            fn hsa_signal_create(
                initial_value: hsa_signal_value_t, num_consumers: u32,
                consumers: *const hsa_agent_t,
                signal: *mut hsa_signal_t
            ) -> hsa_status_t;
            fn hsa_amd_signal_create(
                initial_value: hsa_signal_value_t, num_consumers: u32,
                consumers: *const hsa_agent_t, attributes: u64,
                signal: *mut hsa_signal_t
            ) -> hsa_status_t;
            fn hsa_signal_destroy(signal: hsa_signal_t) -> hsa_status_t;
            fn hsa_signal_load_relaxed(signal: hsa_signal_t) -> hsa_signal_value_t;
            fn hsa_signal_load_scacquire(signal: hsa_signal_t) -> hsa_signal_value_t;
            fn hsa_signal_store_relaxed(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_store_screlease(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_silent_store_relaxed(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_silent_store_screlease(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_add_relaxed(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_add_screlease(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_add_scacq_screl(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_subtract_relaxed(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_subtract_screlease(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_subtract_scacq_screl(signal: hsa_signal_t, value: hsa_signal_value_t);
            fn hsa_signal_wait_relaxed(
                signal: hsa_signal_t, condition: hsa_signal_condition_t,
                compare_value: hsa_signal_value_t,
                timeout_hint: u64, wait_state_hint: hsa_wait_state_t
            ) -> hsa_signal_value_t;
            fn hsa_signal_wait_scacquire(
                signal: hsa_signal_t, condition: hsa_signal_condition_t,
                compare_value: hsa_signal_value_t,
                timeout_hint: u64, wait_state_hint: hsa_wait_state_t
            ) -> hsa_signal_value_t;
            fn hsa_amd_signal_wait_any(
                signal_count: u32, signals: *mut hsa_signal_t,
                conditions: *mut hsa_signal_condition_t,
                values: *mut hsa_signal_value_t, timeout_hint: u64,
                wait_state_hint: hsa_wait_state_t,
                satisfying_value: *mut hsa_signal_value_t
            ) -> u32;
            fn hsa_amd_signal_async_handler(
                signal: hsa_signal_t, condition: hsa_signal_condition_t, value: hsa_signal_value_t,
                handler: hsa_amd_signal_handler, data: *mut c_void
            ) -> hsa_status_t;

            fn hsa_queue_create(
                agent: hsa_agent_t, size: u32, kind: hsa_queue_type_t,
                callback: hsa_queue_callback_t,
                data: *mut c_void, private_segment_size: u32, group_segment_size: u32,
                queue: *mut *mut hsa_queue_t
            ) -> hsa_status_t;
            fn hsa_queue_destroy(queue: *mut hsa_queue_t) -> hsa_status_t;
            fn hsa_queue_inactivate(queue: *mut hsa_queue_t) -> hsa_status_t;
            fn hsa_queue_load_read_index_relaxed(queue: *const hsa_queue_t) -> u64;
            fn hsa_queue_load_read_index_scacquire(queue: *const hsa_queue_t) -> u64;
            fn hsa_queue_load_write_index_relaxed(queue: *const hsa_queue_t) -> u64;
            fn hsa_queue_load_write_index_scacquire(queue: *const hsa_queue_t) -> u64;
            fn hsa_queue_store_write_index_relaxed(queue: *const hsa_queue_t, value: u64);
            fn hsa_queue_store_write_index_screlease(queue: *const hsa_queue_t, value: u64);
            fn hsa_queue_add_write_index_relaxed(queue: *const hsa_queue_t, value: u64) -> u64;
            fn hsa_queue_add_write_index_screlease(queue: *const hsa_queue_t, value: u64) -> u64;
            fn hsa_queue_add_write_index_scacq_screl(queue: *const hsa_queue_t, value: u64) -> u64;
            fn hsa_queue_cas_write_index_relaxed(
                queue: *const hsa_queue_t, expected: u64, value: u64
            ) -> u64;
            fn hsa_queue_cas_write_index_scacq_screl(
                queue: *const hsa_queue_t, expected: u64, value: u64
            ) -> u64;
            fn hsa_amd_queue_set_priority(
                queue: *mut hsa_queue_t, priority: hsa_amd_queue_priority_t
            ) -> hsa_status_t;

            fn hsa_amd_profiling_set_profiler_enabled(
                queue: *mut hsa_queue_t, enable: c_int
            ) -> hsa_status_t;
            fn hsa_amd_profiling_async_copy_enable(enable: bool) -> hsa_status_t;
            fn hsa_amd_profiling_get_dispatch_time(
                agent: hsa_agent_t, signal: hsa_signal_t,
                time: *mut hsa_amd_profiling_dispatch_time_t
            ) -> hsa_status_t;
            fn hsa_amd_profiling_get_async_copy_time(
                signal: hsa_signal_t, time: *mut hsa_amd_profiling_async_copy_time_t
            ) -> hsa_status_t;

            fn hsa_code_object_reader_create_from_memory(
                code_object: *const c_void, size: usize, reader: *mut hsa_code_object_reader_t
            ) -> hsa_status_t;
            fn hsa_code_object_reader_destroy(reader: hsa_code_object_reader_t) -> hsa_status_t;
            fn hsa_executable_create_alt(
                profile: hsa_profile_t, rounding_mode: hsa_default_float_rounding_mode_t,
                options: *const c_char,
                executable: *mut hsa_executable_t
            ) -> hsa_status_t;
            fn hsa_executable_load_agent_code_object(
                executable: hsa_executable_t, agent: hsa_agent_t, reader: hsa_code_object_reader_t,
                options: *const c_char, loaded: *mut hsa_loaded_code_object_t
            ) -> hsa_status_t;
            fn hsa_executable_freeze(
                executable: hsa_executable_t, options: *const c_char
            ) -> hsa_status_t;
            fn hsa_executable_destroy(executable: hsa_executable_t) -> hsa_status_t;
            fn hsa_executable_get_symbol_by_name(
                executable: hsa_executable_t, name: *const c_char, agent: *const hsa_agent_t,
                symbol: *mut hsa_executable_symbol_t
            ) -> hsa_status_t;
            fn hsa_executable_iterate_symbols(
                executable: hsa_executable_t, callback: hsa_symbol_callback_t, data: *mut c_void
            ) -> hsa_status_t;
            fn hsa_executable_symbol_get_info(
                symbol: hsa_executable_symbol_t, attribute: hsa_executable_symbol_info_t,
                value: *mut c_void
            ) -> hsa_status_t;
        }
    };
}
