// Work-items of many groups contend for each atomic operation on the type T. Every value that
// arises is a whole number that even a half holds exactly.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define JOIN(a, b) a##b
#define ATOMIC_OF(type) JOIN(atomic_, type)
typedef global ATOMIC_OF(T) * Cells;

enum { ADD, SUB, MIN, MAX, EXCHANGE, COMPARE_EXCHANGE, OR, AND, XOR, CELLS };

kernel void start(Cells cells) {
  const int values[CELLS] = {[SUB] = 2 * ITEMS, [MIN] = 2 * ITEMS, [AND] = 2 * ITEMS - 1};
  for (int i = 0; i < CELLS; i++)
    atomic_store(cells + i, (T)values[i]);
}

static void contend(Cells cells, global atomic_int *results, memory_scope scope) {
  const memory_order order = memory_order_relaxed;
  const int me = get_global_id(0) + 1;
  atomic_fetch_add_explicit(cells + ADD, (T)1, order, scope);
  atomic_fetch_sub_explicit(cells + SUB, (T)1, order, scope);
  atomic_fetch_min_explicit(cells + MIN, (T)me, order, scope);
  atomic_fetch_max_explicit(cells + MAX, (T)me, order, scope);
  // Each value is taken out once, but for the one that stays.
  const int taken = (int)atomic_exchange_explicit(cells + EXCHANGE, (T)me, order, scope);
  atomic_fetch_add(results + EXCHANGE, taken);
#if HAS_COMPARE_EXCHANGE
  T seen = 0;
  if (get_local_id(0) == 0) {
    while (!atomic_compare_exchange_weak_explicit(cells + COMPARE_EXCHANGE, &seen, seen + 1, order,
                                                  order, scope))
      ;
  }
#endif
#if HAS_BITS
  atomic_fetch_or_explicit(cells + OR, (T)1 << me % 10, order, scope);
  atomic_fetch_and_explicit(cells + AND, ~((T)1 << me % 10), order, scope);
  atomic_fetch_xor_explicit(cells + XOR, (T)me, order, scope);
#endif
}

kernel void on_device(Cells cells, global atomic_int *results) {
  contend(cells, results, memory_scope_device);
}

#ifdef __opencl_c_atomic_scope_all_devices
kernel void on_all_devices(Cells cells, global atomic_int *results) {
  contend(cells, results, memory_scope_all_devices);
}
#endif

kernel void finish(Cells cells, global int *results) {
  for (int i = 0; i < CELLS; i++)
    results[i] += (int)atomic_load(cells + i);
}
