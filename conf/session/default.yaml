allow_soft_placement: true  # let TensorFlow move what cannot run on the requested device
log_device_placement: false  # also show TensorFlow's own log of where each op goes
allow_growth: false  # take GPU memory as it is needed, instead of nearly all at the start
per_process_gpu_memory_fraction: null  # the most of a GPU's memory to take, above 0 and up to 1
intra_op_parallelism_threads: 0  # threads within one op; 0: one for each usable core
inter_op_parallelism_threads: 0  # ops that run at once; 0: one for each usable core
jit: auto  # compile with XLA: true, false, or auto for models that are known to gain
precision: float32  # mixed: compute in bfloat16, or on older GPUs in float16
tf32: true  # let recent GPUs round the factors of float32 products to ten bits, which is faster
deterministic: false  # use only kernels that repeat exactly; slower on a GPU
profile: false  # time every op, and save a timeline
