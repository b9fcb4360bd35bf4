# Values computed from what the driver says about a launch and its device.
- {name: launch__grid_size, unit: block, formula: launch__grid_dim_x * launch__grid_dim_y * launch__grid_dim_z}
- {name: launch__block_size, unit: thread, formula: launch__block_dim_x * launch__block_dim_y * launch__block_dim_z}
- {name: launch__cluster_size, unit: block, formula: launch__cluster_dim_x * launch__cluster_dim_y * launch__cluster_dim_z}
- {name: launch__thread_count, unit: thread, formula: launch__grid_size * launch__block_size}
- {name: launch__warps_per_block, unit: warp, formula: ceil(launch__block_size / device__attribute_warp_size)}
- {name: launch__sm_count, metric: device__attribute_multiprocessor_count}
- {name: launch__registers_per_thread_allocated, unit: register, formula: 8 * ceil(launch__registers_per_thread / 8)}
- {name: launch__shared_mem_per_block_driver, unit: byte, metric: device__attribute_reserved_shared_memory_per_block}
- name: launch__shared_mem_per_block
  unit: byte
  formula: launch__shared_mem_per_block_static + launch__shared_mem_per_block_dynamic + launch__shared_mem_per_block_driver
- name: launch__shared_mem_per_block_allocated
  unit: byte
  formula: 128 * ceil(launch__shared_mem_per_block / 128)
  overrides:
    - {chips: [TU, GV], formula: 256 * ceil(launch__shared_mem_per_block / 256)}
- {name: max_warps_per_sm, unit: warp, formula: device__attribute_max_threads_per_multiprocessor / device__attribute_warp_size}
- {name: launch__occupancy_limit_blocks, unit: block, metric: device__attribute_max_blocks_per_multiprocessor}
- {name: launch__occupancy_limit_warps, unit: block, formula: floor(max_warps_per_sm / launch__warps_per_block)}
- name: launch__occupancy_limit_registers
  unit: block
  help: Each of an SM's four schedulers has a quarter of its registers, and holds whole warps.
  formula: >
    floor(4 * floor(device__attribute_max_registers_per_multiprocessor / 4
    / (launch__registers_per_thread_allocated * device__attribute_warp_size)) / launch__warps_per_block)
- name: launch__occupancy_limit_shared_mem
  unit: block
  formula: >
    if(launch__shared_mem_per_block_allocated > 0,
    floor(device__attribute_max_shared_memory_per_multiprocessor / launch__shared_mem_per_block_allocated),
    launch__occupancy_limit_blocks)
- name: launch__occupancy_blocks
  unit: block
  formula: >
    min(launch__occupancy_limit_blocks, launch__occupancy_limit_warps,
    launch__occupancy_limit_registers, launch__occupancy_limit_shared_mem)
- name: resident_blocks
  unit: block
  help: The driver also knows the kernel's barriers and its shared-memory carveout.
  formula: min(launch__occupancy_blocks, launch__occupancy_blocks_by_driver)
- name: launch__waves_per_multiprocessor
  formula: launch__grid_size / if(launch__cluster_size > 1, launch__cluster_max_active * launch__cluster_size, resident_blocks * launch__sm_count)
# Other names that scripts use for the occupancy limits.
- {name: launch__occupancy_limit_shared_memory, metric: launch__occupancy_limit_shared_mem}
- {name: sm__maximum_warps_avg_per_active_cycle, unit: warp, formula: resident_blocks * launch__warps_per_block}
- {name: sm__maximum_warps_per_active_cycle_pct, unit: "%", formula: 100 * sm__maximum_warps_avg_per_active_cycle / max_warps_per_sm}
