id: data_loading
title: The GPU waits for data
gaps: computing
stack: torch/utils/data/|/datasets/|/webdataset/|/grain/
assumes: enough workers have cores of their own.
evidence: Loading a batch takes {time} of each step
advice: Load in worker processes, with DataLoader(num_workers=N). If there are workers, add more, or make this line cheaper.
