# A gpucount plan. Run it with: gpucount --plan FILE PROGRAM
format: 1
chip: GH100
library: 13.0.1
schedule: packed
lower_bound: 6
library_passes: 9
split_metrics: 0
sections: []
requested:
- gpu__time_duration.sum
- sm__throughput.avg.pct_of_peak_sustained_elapsed
- gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
- gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed
- smsp__inst_executed.sum
- dram__bytes_read.sum
- l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum
unavailable: {}
passes:
- index: 1
  kind: counters
  metrics:
  - dram__bytes_read.sum
  - gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  - gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed
  - gpu__time_duration.sum
  - l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum
  - sm__throughput.avg.pct_of_peak_sustained_elapsed
  - smsp__inst_executed.sum
  counters: ["0xefde9b0669903ea2", "0x7171b3448135ef04", "0x2ad5ae63d173a214", "0x3b557ab5cca76162", "0xf07410ab865300db", "0xac269eb4dc5fe2fb", "0x85b0d0e4bca03575", "0xd576b4756de0b044", "0x930d550f361a2eeb", "0x302b8fb4a0643632", "0xc391aca6388531e0", "0xe42e76f09e2bbb05", "0x6c73780f62fa19a0", "0x2088a486559b4511", "0x226ff3b8125eefae", "0x33dd81f0342ef282", "0x940f35a6e92d62ec", "0xaf2c3847c6ca33a5", "0x3cd05346a17519fc", "0x4e12d8b7f174d2f6", "0x6a4b98f585d9ca44", "0x817da99c7eb73a7e", "0x95ebe1199547b67b", "0x5ab466662115525f", "0x122354cc8fce0d39", "0x21134af53728dfb7", "0xf046cee22899eb44", "0x11653151e1faa01f"]
  domains: [33, 9, 23, 23, 23, 32, 9, 23, 9, 32, 23, 9, 32, 32, 1, 23, 23, 30, 23, 1048580, 4, 4, 3, 3, 3, 3, 1048580, 32]
- index: 2
  kind: counters
  metrics:
  - gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  - sm__throughput.avg.pct_of_peak_sustained_elapsed
  counters: ["0xa00115d6d99b3f79", "0x58a8d14f9867aee6", "0xa86f5355d90cf385", "0x76ed3b937717d379", "0x865d5ade5e33f210", "0x49895bb333656e52", "0xf044b3645a2b229d", "0x644682793792243e", "0xc90b91e5222b78d0", "0xb1ec8186d08ba867", "0x44296010aee573b9", "0x24ee1dca93001162", "0x574575d60e01c13b", "0x00e5e253feae6516", "0xc0324b382a81c370", "0x4c1f7d8648c41971", "0x7a9b23b7c01945ee", "0x44274865dffcdf9c", "0x84d4ead75ea4a565", "0x226ff3b8125eefae", "0xaf2c3847c6ca33a5"]
  domains: [23, 23, 23, 23, 32, 33, 23, 23, 32, 32, 1048580, 32, 4, 4, 4, 3, 3, 3, 3, 1, 30]
- index: 3
  kind: counters
  metrics:
  - gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  - sm__throughput.avg.pct_of_peak_sustained_elapsed
  counters: ["0x99fdfdfbb72dcf87", "0xab86b2be19ba1236", "0xf21c8ea5e30a943d", "0xd41e48bc0520d9ed", "0xcbdcba857073fce2", "0x031b17a2734f3f3d", "0x40cd00bc6fc9021e", "0xc3ef7e4822b9a814", "0x94af826881d45621", "0xbcf4d485342bc87b", "0x5e94ebc1a552ea76", "0xbbe99187bb4314e8", "0x6689b560f662b140", "0xac726afc6ceb6424", "0x226ff3b8125eefae", "0xaf2c3847c6ca33a5"]
  domains: [23, 23, 32, 32, 32, 32, 4, 4, 4, 4, 3, 3, 3, 3, 1, 30]
- index: 4
  kind: counters
  metrics:
  - gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  - sm__throughput.avg.pct_of_peak_sustained_elapsed
  counters: ["0xbb31ac2e23824fc1", "0xb1bbb16df66bc5ca", "0x383f3a128b1392ad", "0xad3f883f01f455a9", "0x171cce1a655b3c24", "0x8d476b1f0f72198f", "0xb35831f9e101c6a2", "0x442f9029e08a40d8", "0x226ff3b8125eefae", "0xaf2c3847c6ca33a5"]
  domains: [23, 23, 32, 4, 4, 4, 4, 32, 1, 30]
- index: 5
  kind: counters
  metrics:
  - gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  - sm__throughput.avg.pct_of_peak_sustained_elapsed
  counters: ["0x98d85a0dc18ba9e9", "0xb8382001ced21d9a", "0x026644d9a5f93f29", "0x62eb9aad20d13dcf", "0x1f50f15434ab375c", "0xeffff0774987fa5b", "0x226ff3b8125eefae", "0xaf2c3847c6ca33a5"]
  domains: [32, 32, 4, 4, 1048580, 1048580, 1, 30]
- index: 6
  kind: counters
  metrics:
  - gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  - sm__throughput.avg.pct_of_peak_sustained_elapsed
  counters: ["0x0c4744338fb446a3", "0xf0b9f5a8d2c2688f", "0x7e270ac90fa0e410", "0xe7bed68242922b69", "0x1d5740e75f52ef3f", "0x09c8ba646faa5222", "0x226ff3b8125eefae", "0xaf2c3847c6ca33a5"]
  domains: [32, 32, 4, 4, 4, 4, 1, 30]
- index: 7
  kind: counters
  metrics:
  - gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  - sm__throughput.avg.pct_of_peak_sustained_elapsed
  counters: ["0x035739ffd01fe8a3", "0x2f334b0df3bfc471", "0xf6622a963dcb9b26", "0x2066f758921277a7", "0x18a4bed96154abda", "0x226ff3b8125eefae", "0xaf2c3847c6ca33a5"]
  domains: [32, 4, 4, 4, 4, 1, 30]
- index: 8
  kind: counters
  metrics:
  - gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  - sm__throughput.avg.pct_of_peak_sustained_elapsed
  counters: ["0x666122a06c1d87ca", "0x649d37c7a8d7d014", "0x7b24531a5896c42f", "0xc2dfd0c9efd6f246", "0x226ff3b8125eefae", "0xaf2c3847c6ca33a5"]
  domains: [32, 4, 4, 4, 1, 30]
