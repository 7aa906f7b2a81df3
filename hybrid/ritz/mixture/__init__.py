"""The network with several centres: a mixture of experts for log u, one expert in each well that the state reaches."""
