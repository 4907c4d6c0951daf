ggml_vulkan: Found 1 Vulkan devices:
ggml_vulkan: 0 = llvmpipe (LLVM 23.1.1, 256 bits) (llvmpipe) | uma: 0 | fp16: 1 | bf16: 0 | warp size: 8 | shared memory: 32768 | int dot: 0 | matrix cores: NV_coopmat2
ggml_vulkan: Warning: Device type is CPU. This is probably not the device you want.
CREATE TABLE IF NOT EXISTS llama_bench (
  build_commit TEXT,
  build_number INTEGER,
  cpu_info TEXT,
  gpu_info TEXT,
  backends TEXT,
  model_filename TEXT,
  model_type TEXT,
  model_size INTEGER,
  model_n_params INTEGER,
  n_batch INTEGER,
  n_ubatch INTEGER,
  n_threads INTEGER,
  cpu_mask TEXT,
  cpu_strict INTEGER,
  poll INTEGER,
  type_k TEXT,
  type_v TEXT,
  n_gpu_layers INTEGER,
  n_cpu_moe INTEGER,
  split_mode TEXT,
  main_gpu INTEGER,
  no_kv_offload INTEGER,
  flash_attn INTEGER,
  devices TEXT,
  tensor_split TEXT,
  tensor_buft_overrides TEXT,
  use_mmap INTEGER,
  use_direct_io INTEGER,
  embeddings INTEGER,
  no_op_offload INTEGER,
  no_host INTEGER,
  fit_target INTEGER,
  fit_min_ctx INTEGER,
  n_prompt INTEGER,
  n_gen INTEGER,
  n_depth INTEGER,
  test_time TEXT,
  avg_ns INTEGER,
  stddev_ns INTEGER,
  avg_ts REAL,
  stddev_ts REAL
);

INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '0', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '16', '0', '0', '2026-12-26T06:47:15Z', '18032541', '1736074', '892.931958', '88.097864');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '0', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '0', '4', '0', '2026-12-26T06:47:15Z', '26429586', '4367101', '153.908333', '23.269991');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '0', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '8', '2', '0', '2026-12-26T06:47:15Z', '29142926', '1922086', '344.100659', '21.932058');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '0', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '16', '0', '32', '2026-12-26T06:47:16Z', '19699698', '755072', '813.002362', '31.595316');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '0', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '0', '4', '32', '2026-12-26T06:47:16Z', '31830661', '215877', '125.668856', '0.854213');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '0', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '8', '2', '32', '2026-12-26T06:47:16Z', '21221817', '4823912', '490.666802', '128.374348');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '1', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '16', '0', '0', '2026-12-26T06:47:16Z', '11993324', '169723', '1334.252369', '18.760782');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '1', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '0', '4', '0', '2026-12-26T06:47:16Z', '19421123', '4078170', '211.757960', '41.601030');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '1', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '8', '2', '0', '2026-12-26T06:47:16Z', '18733025', '2356947', '539.960104', '73.243736');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '1', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '16', '0', '32', '2026-12-26T06:47:16Z', '13228890', '2175005', '1229.714434', '184.660815');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '1', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '0', '4', '32', '2026-12-26T06:47:16Z', '26577802', '2463860', '151.417912', '14.827734');
INSERT INTO llama_bench (build_commit, build_number, cpu_info, gpu_info, backends, model_filename, model_type, model_size, model_n_params, n_batch, n_ubatch, n_threads, cpu_mask, cpu_strict, poll, type_k, type_v, n_gpu_layers, n_cpu_moe, split_mode, main_gpu, no_kv_offload, flash_attn, devices, tensor_split, tensor_buft_overrides, use_mmap, use_direct_io, embeddings, no_op_offload, no_host, fit_target, fit_min_ctx, n_prompt, n_gen, n_depth, test_time, avg_ns, stddev_ns, avg_ts, stddev_ts) VALUES ('3c585b3', '1', 'MKL, AMD EPYC', 'llvmpipe (LLVM 23.1.1, 256 bits)', 'Vulkan,BLAS', 'tiny.gguf', 'llama ?B Q8_0', '803840', '754432', '2048', '512', '2', '0x0', '0', '50', 'f16', 'f16', '99', '0', 'layer', '0', '0', '1', 'auto', '0.00', 'none', '1', '0', '0', '0', '0', '0', '0', '8', '2', '32', '2026-12-26T06:47:16Z', '21284456', '6240406', '496.618015', '138.806227');
