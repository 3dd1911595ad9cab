;;;; The C API, as include/tenon.h declares it.
;;;; Generated from src/ffi by `make generate`: edit the Rust, not this file.

(in-package #:tenon.internal)

(defconstant +max-rank+ 8)
(defconstant +abi-version+ 2)
(defconstant +tensor-contiguous+ 1)
(defconstant +tensor-read-only+ 2)
(defconstant +tensor-weak+ 4)
(defconstant +tensor-packed+ 8)
(defconstant +borrow-read-only+ 1)
(defconstant +borrow-constant+ 2)
(defconstant +graph-unfused+ 1)
(defconstant +file-copy+ 1)
(defconstant +file-alone+ 2)
(defconstant +file-map+ 4)
(defconstant +dlpack-read-only+ 1)
(defconstant +ok+ 0)
(defconstant +new+ 0)

(defconstant +bool+ 1)
(defconstant +i8+ 2)
(defconstant +i16+ 3)
(defconstant +i32+ 4)
(defconstant +i64+ 5)
(defconstant +u8+ 6)
(defconstant +u16+ 7)
(defconstant +u32+ 8)
(defconstant +u64+ 9)
(defconstant +f16+ 10)
(defconstant +bf16+ 11)
(defconstant +f32+ 12)
(defconstant +f64+ 13)
(defconstant +q4-0+ 14)
(defconstant +q8-0+ 15)
(defconstant +q4-1+ 16)
(defconstant +q5-0+ 17)
(defconstant +q5-1+ 18)
(defconstant +q2-k+ 19)
(defconstant +q3-k+ 20)
(defconstant +q4-k+ 21)
(defconstant +q5-k+ 22)
(defconstant +q6-k+ 23)

(defconstant +op-neg+ 1)
(defconstant +op-abs+ 2)
(defconstant +op-sqrt+ 3)
(defconstant +op-rsqrt+ 4)
(defconstant +op-exp+ 5)
(defconstant +op-log+ 6)
(defconstant +op-sin+ 7)
(defconstant +op-cos+ 8)
(defconstant +op-tanh+ 9)
(defconstant +op-erf+ 10)
(defconstant +op-sigmoid+ 11)
(defconstant +op-relu+ 12)
(defconstant +op-gelu+ 13)
(defconstant +op-silu+ 14)
(defconstant +op-floor+ 15)
(defconstant +op-ceil+ 16)
(defconstant +op-round+ 17)
(defconstant +op-not+ 18)
(defconstant +op-log1p+ 19)
(defconstant +op-expm1+ 20)
(defconstant +op-add+ 64)
(defconstant +op-sub+ 65)
(defconstant +op-mul+ 66)
(defconstant +op-div+ 67)
(defconstant +op-floor-div+ 68)
(defconstant +op-mod+ 69)
(defconstant +op-pow+ 70)
(defconstant +op-maximum+ 71)
(defconstant +op-minimum+ 72)
(defconstant +op-eq+ 73)
(defconstant +op-ne+ 74)
(defconstant +op-lt+ 75)
(defconstant +op-le+ 76)
(defconstant +op-gt+ 77)
(defconstant +op-ge+ 78)
(defconstant +op-and+ 79)
(defconstant +op-or+ 80)
(defconstant +op-logaddexp+ 81)
(defconstant +op-sum+ 128)
(defconstant +op-prod+ 129)
(defconstant +op-mean+ 130)
(defconstant +op-max+ 131)
(defconstant +op-min+ 132)
(defconstant +op-argmax+ 133)
(defconstant +op-argmin+ 134)
(defconstant +op-any+ 135)
(defconstant +op-all+ 136)
(defconstant +op-cast+ 192)
(defconstant +op-copy+ 193)
(defconstant +op-concat+ 194)
(defconstant +op-full+ 195)
(defconstant +op-arange+ 196)
(defconstant +op-eye+ 197)
(defconstant +op-uniform+ 198)
(defconstant +op-normal+ 199)
(defconstant +op-where+ 200)
(defconstant +op-clamp+ 201)
(defconstant +op-cumsum+ 202)
(defconstant +op-take+ 203)
(defconstant +op-take-along+ 204)
(defconstant +op-scatter-add+ 205)
(defconstant +op-argsort+ 206)
(defconstant +op-top-k+ 207)
(defconstant +op-matmul+ 208)
(defconstant +op-linear+ 209)
(defconstant +op-softmax+ 210)
(defconstant +op-log-softmax+ 211)
(defconstant +op-layer-norm+ 212)
(defconstant +op-rms-norm+ 213)
(defconstant +op-rope+ 214)
(defconstant +op-swiglu+ 215)
(defconstant +op-attention+ 216)
(defconstant +op-scatter+ 217)

(defconstant +err-argument+ 1)
(defconstant +err-handle+ 2)
(defconstant +err-shape+ 3)
(defconstant +err-dtype+ 4)
(defconstant +err-backend+ 5)
(defconstant +err-index+ 6)
(defconstant +err-unsupported+ 7)
(defconstant +err-unavailable+ 8)
(defconstant +err-memory+ 9)
(defconstant +err-device+ 10)
(defconstant +err-io+ 11)
(defconstant +err-format+ 12)
(defconstant +err-internal+ 13)

(defconstant +kind-cpu+ 1)
(defconstant +kind-hip+ 2)
(defconstant +kind-cuda+ 3)
(defconstant +kind-mlx+ 4)
(defconstant +kind-auto+ 5)

(defconstant +format-safetensors+ 1)
(defconstant +format-gguf+ 2)
(defconstant +format-npy+ 3)
(defconstant +format-npz+ 4)

(defconstant +value-number+ 1)
(defconstant +value-text+ 2)
(defconstant +value-list+ 3)

(defconstant +strategy-automatic+ 1)
(defconstant +strategy-prefer-gpu+ 2)
(defconstant +strategy-prefer-cpu+ 3)
(defconstant +strategy-gpu-only+ 4)
(defconstant +strategy-cpu-only+ 5)

(defconstant +reason-no-gpu+ 1)
(defconstant +reason-strategy+ 2)
(defconstant +reason-cheapest+ 3)
(defconstant +reason-stayed+ 4)
(defconstant +reason-moved+ 5)
(defconstant +reason-queue+ 6)
(defconstant +reason-unsupported+ 7)
(defconstant +reason-no-memory+ 8)
(defconstant +reason-failure+ 9)
(defconstant +reason-graph+ 10)

(cffi:defctype tenon-status :int32)

(cffi:defctype tenon-dtype :int32)

(cffi:defctype tenon-op :int32)

(cffi:defctype tenon-backend :uint64)

(cffi:defctype tenon-backend-kind :int32)

(cffi:defcstruct tenon-backend-info
  (struct-size :size)
  (name utf-8-string)
  (device utf-8-string)
  (architecture utf-8-string)
  (features utf-8-string)
  (reason utf-8-string)
  (kind tenon-backend-kind)
  (usable :int32)
  (memory :uint64)
  (wave-size :uint64))
(cffi:defctype tenon-backend-info (:struct tenon-backend-info))

(cffi:defcstruct tenon-capability
  (struct-size :size)
  (dtypes :uint64)
  (max-elements :int64)
  (feature utf-8-string)
  (op tenon-op)
  (reserved :int32)
  (composed :uint64))
(cffi:defctype tenon-capability (:struct tenon-capability))

(cffi:defcstruct tenon-memory-info
  (struct-size :size)
  (in-use :uint64)
  (cached :uint64)
  (peak :uint64)
  (limit :uint64)
  (allocations :uint64)
  (cache-hits :uint64))
(cffi:defctype tenon-memory-info (:struct tenon-memory-info))

(cffi:defctype tenon-tensor :uint64)

(cffi:defctype tenon-release-callback :pointer)

(cffi:defcstruct tenon-borrow-options
  (struct-size :size)
  (release tenon-release-callback)
  (context :pointer)
  (strides (:pointer :int64))
  (offset :int64)
  (flags :uint64))
(cffi:defctype tenon-borrow-options (:struct tenon-borrow-options))

(cffi:defcstruct tenon-rope-options
  (struct-size :size)
  (offset :int64)
  (base :double)
  (scale :double)
  (dim :int64)
  (interleaved :uint64)
  (positions tenon-tensor)
  (frequencies tenon-tensor))
(cffi:defctype tenon-rope-options (:struct tenon-rope-options))

(cffi:defcstruct tenon-attention-options
  (struct-size :size)
  (scale :double)
  (mask tenon-tensor)
  (causal :uint64)
  (filled tenon-tensor))
(cffi:defctype tenon-attention-options (:struct tenon-attention-options))

(cffi:defcstruct tenon-graph-options
  (struct-size :size)
  (flags :uint64))
(cffi:defctype tenon-graph-options (:struct tenon-graph-options))

(cffi:defctype tenon-graph :uint64)

(cffi:defctype tenon-file :uint64)

(cffi:defcstruct tenon-file-options
  (struct-size :size)
  (flags :uint64)
  (max-expanded-bytes :uint64))
(cffi:defctype tenon-file-options (:struct tenon-file-options))

(cffi:defctype tenon-format :int32)

(cffi:defctype tenon-value :uint64)

(cffi:defcstruct tenon-save-options
  (struct-size :size)
  (keys :pointer)
  (values (:pointer tenon-value))
  (key-count :size))
(cffi:defctype tenon-save-options (:struct tenon-save-options))

(cffi:defctype tenon-value-kind :int32)

(cffi:defcstruct tenon-value-info
  (struct-size :size)
  (length :size)
  (kind tenon-value-kind)
  (dtype tenon-dtype))
(cffi:defctype tenon-value-info (:struct tenon-value-info))

(cffi:defcstruct tenon-dlpack-options
  (struct-size :size)
  (stream :int64)
  (flags :uint64))
(cffi:defctype tenon-dlpack-options (:struct tenon-dlpack-options))

(cffi:defcstruct tenon-dlpack-device-info
  (struct-size :size)
  (stream :int64)
  (device-type :int32)
  (device-id :int32))
(cffi:defctype tenon-dlpack-device-info (:struct tenon-dlpack-device-info))

(cffi:defctype tenon-strategy :int32)

(cffi:defcstruct tenon-rates
  (struct-size :size)
  (launch :double)
  (throughput :double)
  (bandwidth :double)
  (transfer-latency :double)
  (transfer-bandwidth :double))
(cffi:defctype tenon-rates (:struct tenon-rates))

(cffi:defcstruct tenon-estimate
  (struct-size :size)
  (total :double)
  (launch :double)
  (compute :double)
  (transfer :double)
  (wait :double))
(cffi:defctype tenon-estimate (:struct tenon-estimate))

(cffi:defctype tenon-reason :int32)

(cffi:defcstruct tenon-decision
  (struct-size :size)
  (backend tenon-backend)
  (estimate :double)
  (measured :double)
  (bytes-moved :uint64)
  (op tenon-op)
  (reason tenon-reason)
  (dtype tenon-dtype)
  (shapes :int32))
(cffi:defctype tenon-decision (:struct tenon-decision))

(cffi:defcstruct tenon-totals
  (struct-size :size)
  (ops :uint64)
  (bytes-received :uint64)
  (evictions :uint64)
  (measured :double))
(cffi:defctype tenon-totals (:struct tenon-totals))

(define-c-function ("tenon_abi_version" %abi-version) :uint32)

(define-c-function ("tenon_version" %version) utf-8-string)

(define-c-function ("tenon_last_error" %last-error) utf-8-string)

(define-c-function ("tenon_status_name" %status-name) utf-8-string
  (status tenon-status))

(define-c-function ("tenon_dtype_name" %dtype-name) utf-8-string
  (dtype tenon-dtype))

(define-c-function ("tenon_dtype_from_name" %dtype-from-name) tenon-status
  (name utf-8-string)
  (out (:pointer tenon-dtype)))

(define-c-function ("tenon_dtype_list" %dtype-list) tenon-status
  (dtypes (:pointer tenon-dtype))
  (capacity :size)
  (count (:pointer :size)))

(define-c-function ("tenon_dtype_size" %dtype-size) tenon-status
  (dtype tenon-dtype)
  (elements (:pointer :size))
  (bytes (:pointer :size)))

(define-c-function ("tenon_dtype_promote" %dtype-promote) tenon-status
  (a tenon-dtype)
  (b tenon-dtype)
  (out (:pointer tenon-dtype)))

(define-c-function ("tenon_op_name" %op-name) utf-8-string
  (op tenon-op))

(define-c-function ("tenon_op_from_name" %op-from-name) tenon-status
  (name utf-8-string)
  (out (:pointer tenon-op)))

(define-c-function ("tenon_op_list" %op-list) tenon-status
  (ops (:pointer tenon-op))
  (capacity :size)
  (count (:pointer :size)))

(define-c-function ("tenon_set_threads" %set-threads) tenon-status
  (threads :size))

(define-c-function ("tenon_get_threads" %get-threads) tenon-status
  (out (:pointer :size)))

(define-c-function ("tenon_backend_open" %backend-open) tenon-status
  (name utf-8-string)
  (out (:pointer tenon-backend)))

(define-c-function ("tenon_backend_count" %backend-count) tenon-status
  (out (:pointer :size)))

(define-c-function ("tenon_backend_at" %backend-at) tenon-status
  (index :size)
  (out (:pointer tenon-backend-info)))

(define-c-function ("tenon_backend_describe" %backend-describe) tenon-status
  (backend tenon-backend)
  (out (:pointer tenon-backend-info)))

(define-c-function ("tenon_backend_supports" %backend-supports) tenon-status
  (backend tenon-backend)
  (op tenon-op)
  (dtypes (:pointer tenon-dtype))
  (count :size)
  (elements :int64)
  (out (:pointer :bool)))

(define-c-function ("tenon_capability_count" %capability-count) tenon-status
  (backend tenon-backend)
  (out (:pointer :size)))

(define-c-function ("tenon_capability_at" %capability-at) tenon-status
  (backend tenon-backend)
  (index :size)
  (out (:pointer tenon-capability)))

(define-c-function ("tenon_synchronize" %synchronize) tenon-status
  (backend tenon-backend))

(define-c-function ("tenon_memory_stats" %memory-stats) tenon-status
  (backend tenon-backend)
  (out (:pointer tenon-memory-info)))

(define-c-function ("tenon_memory_set_limit" %memory-set-limit) tenon-status
  (backend tenon-backend)
  (bytes :uint64))

(define-c-function ("tenon_memory_trim" %memory-trim) tenon-status
  (backend tenon-backend))

(define-c-function ("tenon_tensor_from" %tensor-from) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (data :pointer)
  (bytes :size)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_scalar_f64" %scalar-f64) tenon-status
  (value :double)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_scalar_i64" %scalar-i64) tenon-status
  (value :int64)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_scalar_u64" %scalar-u64) tenon-status
  (value :uint64)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_scalar_bool" %scalar-bool) tenon-status
  (value :bool)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_tensor_free" %tensor-free) tenon-status
  (tensor tenon-tensor))

(define-c-function ("tenon_tensor_read" %tensor-read) tenon-status
  (tensor tenon-tensor)
  (data :pointer)
  (bytes :size))

(define-c-function ("tenon_tensor_write" %tensor-write) tenon-status
  (tensor tenon-tensor)
  (data :pointer)
  (bytes :size))

(define-c-function ("tenon_tensor_shape" %tensor-shape) tenon-status
  (tensor tenon-tensor)
  (shape (:pointer :int64))
  (capacity :size)
  (rank (:pointer :size)))

(define-c-function ("tenon_tensor_axis_size" %tensor-axis-size) tenon-status
  (tensor tenon-tensor)
  (axis :int64)
  (out (:pointer :int64)))

(define-c-function ("tenon_tensor_strides" %tensor-strides) tenon-status
  (tensor tenon-tensor)
  (strides (:pointer :int64))
  (capacity :size)
  (rank (:pointer :size)))

(define-c-function ("tenon_tensor_dtype" %tensor-dtype) tenon-status
  (tensor tenon-tensor)
  (out (:pointer tenon-dtype)))

(define-c-function ("tenon_tensor_backend" %tensor-backend) tenon-status
  (tensor tenon-tensor)
  (out (:pointer tenon-backend)))

(define-c-function ("tenon_tensor_elements" %tensor-elements) tenon-status
  (tensor tenon-tensor)
  (out (:pointer :int64)))

(define-c-function ("tenon_tensor_bytes" %tensor-bytes) tenon-status
  (tensor tenon-tensor)
  (out (:pointer :size)))

(define-c-function ("tenon_tensor_flags" %tensor-flags) tenon-status
  (tensor tenon-tensor)
  (out (:pointer :uint64)))

(define-c-function ("tenon_tensor_summary" %tensor-summary) tenon-status
  (tensor tenon-tensor)
  (text (:pointer :char))
  (capacity :size)
  (size (:pointer :size)))

(define-c-function ("tenon_tensor_borrow" %tensor-borrow) tenon-status
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (data :pointer)
  (bytes :size)
  (options (:pointer tenon-borrow-options))
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_tensor_revoke" %tensor-revoke) tenon-status
  (tensor tenon-tensor))

(define-c-function ("tenon_tensor_data" %tensor-data) tenon-status
  (tensor tenon-tensor)
  (out (:pointer :pointer)))

(define-c-function ("tenon_tensor_declare_constant" %tensor-declare-constant) tenon-status
  (tensor tenon-tensor))

(define-c-function ("tenon_zeros" %zeros) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_full" %full) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (value :double)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_full_exact" %full-exact) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (value tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_arange" %arange) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (start :double)
  (stop :double)
  (step :double)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_arange_exact" %arange-exact) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (start tenon-tensor)
  (stop tenon-tensor)
  (step tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_eye" %eye) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (rows :int64)
  (columns :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_uniform" %uniform) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (low :double)
  (high :double)
  (seed :uint64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_normal" %normal) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (mean :double)
  (deviation :double)
  (seed :uint64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_uniform_with" %uniform-with) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (low :double)
  (high :double)
  (seed tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_normal_with" %normal-with) tenon-status
  (backend tenon-backend)
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (mean :double)
  (deviation :double)
  (seed tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_set_seed" %set-seed) tenon-status
  (seed :uint64))

(define-c-function ("tenon_view" %view) tenon-status
  (x tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_reshape" %reshape) tenon-status
  (x tenon-tensor)
  (shape (:pointer :int64))
  (rank :size)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_transpose" %transpose) tenon-status
  (x tenon-tensor)
  (axes (:pointer :int64))
  (rank :size)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_slice" %slice) tenon-status
  (x tenon-tensor)
  (axis :int64)
  (start :int64)
  (stop :int64)
  (step :int64)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_select" %select) tenon-status
  (x tenon-tensor)
  (axis :int64)
  (index :int64)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_squeeze" %squeeze) tenon-status
  (x tenon-tensor)
  (axes (:pointer :int64))
  (count :size)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_unsqueeze" %unsqueeze) tenon-status
  (x tenon-tensor)
  (axis :int64)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_diagonal" %diagonal) tenon-status
  (x tenon-tensor)
  (offset :int64)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_broadcast" %broadcast) tenon-status
  (x tenon-tensor)
  (shape (:pointer :int64))
  (rank :size)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_reinterpret" %reinterpret) tenon-status
  (x tenon-tensor)
  (dtype tenon-dtype)
  (shape (:pointer :int64))
  (rank :size)
  (strides (:pointer :int64))
  (byte-offset :size)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_to" %to) tenon-status
  (x tenon-tensor)
  (backend tenon-backend)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_copy" %copy) tenon-status
  (x tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_cast" %cast) tenon-status
  (x tenon-tensor)
  (dtype tenon-dtype)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_pack" %pack) tenon-status
  (w tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_assign" %assign) tenon-status
  (x tenon-tensor)
  (into tenon-tensor))

(define-c-function ("tenon_concat" %concat) tenon-status
  (tensors (:pointer tenon-tensor))
  (count :size)
  (axis :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_stack" %stack) tenon-status
  (tensors (:pointer tenon-tensor))
  (count :size)
  (axis :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_unary" %unary) tenon-status
  (op tenon-op)
  (x tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_binary" %binary) tenon-status
  (op tenon-op)
  (a tenon-tensor)
  (b tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_where" %where) tenon-status
  (condition tenon-tensor)
  (a tenon-tensor)
  (b tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_clamp" %clamp) tenon-status
  (x tenon-tensor)
  (low tenon-tensor)
  (high tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_reduce" %reduce) tenon-status
  (op tenon-op)
  (x tenon-tensor)
  (axes (:pointer :int64))
  (count :size)
  (keep-dims :bool)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_cumsum" %cumsum) tenon-status
  (x tenon-tensor)
  (axis :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_take" %take) tenon-status
  (x tenon-tensor)
  (indices tenon-tensor)
  (axis :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_take_along" %take-along) tenon-status
  (x tenon-tensor)
  (indices tenon-tensor)
  (axis :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_scatter_add" %scatter-add) tenon-status
  (x tenon-tensor)
  (indices tenon-tensor)
  (updates tenon-tensor)
  (axis :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_scatter" %scatter) tenon-status
  (x tenon-tensor)
  (indices tenon-tensor)
  (updates tenon-tensor)
  (axis :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_argsort" %argsort) tenon-status
  (x tenon-tensor)
  (axis :int64)
  (descending :bool)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_top_k" %top-k) tenon-status
  (x tenon-tensor)
  (k :int64)
  (axis :int64)
  (largest :bool)
  (values-into tenon-tensor)
  (values-out (:pointer tenon-tensor))
  (indices-into tenon-tensor)
  (indices-out (:pointer tenon-tensor)))

(define-c-function ("tenon_matmul" %matmul) tenon-status
  (a tenon-tensor)
  (b tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_linear" %linear) tenon-status
  (x tenon-tensor)
  (w tenon-tensor)
  (bias tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_softmax" %softmax) tenon-status
  (x tenon-tensor)
  (axis :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_log_softmax" %log-softmax) tenon-status
  (x tenon-tensor)
  (axis :int64)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_layer_norm" %layer-norm) tenon-status
  (x tenon-tensor)
  (weight tenon-tensor)
  (bias tenon-tensor)
  (epsilon :double)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_rms_norm" %rms-norm) tenon-status
  (x tenon-tensor)
  (weight tenon-tensor)
  (epsilon :double)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_rope" %rope) tenon-status
  (x tenon-tensor)
  (options (:pointer tenon-rope-options))
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_swiglu" %swiglu) tenon-status
  (gate tenon-tensor)
  (up tenon-tensor)
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_attention" %attention) tenon-status
  (q tenon-tensor)
  (k tenon-tensor)
  (v tenon-tensor)
  (options (:pointer tenon-attention-options))
  (into tenon-tensor)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_graph_begin" %graph-begin) tenon-status
  (inputs (:pointer tenon-tensor))
  (count :size)
  (options (:pointer tenon-graph-options))
  (out (:pointer tenon-graph)))

(define-c-function ("tenon_graph_end" %graph-end) tenon-status
  (graph tenon-graph)
  (outputs (:pointer tenon-tensor))
  (count :size))

(define-c-function ("tenon_graph_run" %graph-run) tenon-status
  (graph tenon-graph)
  (inputs (:pointer tenon-tensor))
  (input-count :size)
  (outputs (:pointer tenon-tensor))
  (output-count :size))

(define-c-function ("tenon_graph_free" %graph-free) tenon-status
  (graph tenon-graph))

(define-c-function ("tenon_graph_is_recording" %graph-is-recording) tenon-status
  (out (:pointer :bool)))

(define-c-function ("tenon_graph_summary" %graph-summary) tenon-status
  (graph tenon-graph)
  (text (:pointer :char))
  (capacity :size)
  (size (:pointer :size)))

(define-c-function ("tenon_graph_picture" %graph-picture) tenon-status
  (graph tenon-graph)
  (text (:pointer :char))
  (capacity :size)
  (size (:pointer :size)))

(define-c-function ("tenon_file_open" %file-open) tenon-status
  (path utf-8-string)
  (out (:pointer tenon-file)))

(define-c-function ("tenon_file_open_with" %file-open-with) tenon-status
  (path utf-8-string)
  (options (:pointer tenon-file-options))
  (out (:pointer tenon-file)))

(define-c-function ("tenon_file_format" %file-format) tenon-status
  (file tenon-file)
  (out (:pointer tenon-format)))

(define-c-function ("tenon_format_name" %format-name) utf-8-string
  (format tenon-format))

(define-c-function ("tenon_file_count" %file-count) tenon-status
  (file tenon-file)
  (out (:pointer :size)))

(define-c-function ("tenon_file_name" %file-name) tenon-status
  (file tenon-file)
  (index :size)
  (text (:pointer :char))
  (capacity :size)
  (size (:pointer :size)))

(define-c-function ("tenon_file_dtype" %file-dtype) tenon-status
  (file tenon-file)
  (name utf-8-string)
  (out (:pointer tenon-dtype)))

(define-c-function ("tenon_file_type_name" %file-type-name) tenon-status
  (file tenon-file)
  (name utf-8-string)
  (text (:pointer :char))
  (capacity :size)
  (size (:pointer :size)))

(define-c-function ("tenon_file_shape" %file-shape) tenon-status
  (file tenon-file)
  (name utf-8-string)
  (shape (:pointer :int64))
  (capacity :size)
  (rank (:pointer :size)))

(define-c-function ("tenon_file_tensor" %file-tensor) tenon-status
  (file tenon-file)
  (name utf-8-string)
  (backend tenon-backend)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_file_key_count" %file-key-count) tenon-status
  (file tenon-file)
  (out (:pointer :size)))

(define-c-function ("tenon_file_key" %file-key) tenon-status
  (file tenon-file)
  (index :size)
  (text (:pointer :char))
  (capacity :size)
  (size (:pointer :size)))

(define-c-function ("tenon_file_value" %file-value) tenon-status
  (file tenon-file)
  (key utf-8-string)
  (out (:pointer tenon-value)))

(define-c-function ("tenon_file_free" %file-free) tenon-status
  (file tenon-file))

(define-c-function ("tenon_save" %save) tenon-status
  (path utf-8-string)
  (format tenon-format)
  (names :pointer)
  (tensors (:pointer tenon-tensor))
  (count :size)
  (options (:pointer tenon-save-options)))

(define-c-function ("tenon_value_describe" %value-describe) tenon-status
  (value tenon-value)
  (out (:pointer tenon-value-info)))

(define-c-function ("tenon_value_text" %value-text) tenon-status
  (value tenon-value)
  (text (:pointer :char))
  (capacity :size)
  (size (:pointer :size)))

(define-c-function ("tenon_value_tensor" %value-tensor) tenon-status
  (value tenon-value)
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_value_item" %value-item) tenon-status
  (value tenon-value)
  (index :size)
  (out (:pointer tenon-value)))

(define-c-function ("tenon_value_from_text" %value-from-text) tenon-status
  (data :pointer)
  (bytes :size)
  (out (:pointer tenon-value)))

(define-c-function ("tenon_value_from_tensor" %value-from-tensor) tenon-status
  (tensor tenon-tensor)
  (out (:pointer tenon-value)))

(define-c-function ("tenon_value_from_items" %value-from-items) tenon-status
  (items (:pointer tenon-value))
  (count :size)
  (out (:pointer tenon-value)))

(define-c-function ("tenon_value_free" %value-free) tenon-status
  (value tenon-value))

(define-c-function ("tenon_dlpack_import" %dlpack-import) tenon-status
  (managed :pointer)
  (options (:pointer tenon-dlpack-options))
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_dlpack_import_unversioned" %dlpack-import-unversioned) tenon-status
  (managed :pointer)
  (options (:pointer tenon-dlpack-options))
  (out (:pointer tenon-tensor)))

(define-c-function ("tenon_dlpack_export" %dlpack-export) tenon-status
  (tensor tenon-tensor)
  (options (:pointer tenon-dlpack-options))
  (out (:pointer :pointer)))

(define-c-function ("tenon_dlpack_export_unversioned" %dlpack-export-unversioned) tenon-status
  (tensor tenon-tensor)
  (options (:pointer tenon-dlpack-options))
  (out (:pointer :pointer)))

(define-c-function ("tenon_dlpack_delete" %dlpack-delete) tenon-status
  (managed :pointer))

(define-c-function ("tenon_dlpack_delete_unversioned" %dlpack-delete-unversioned) tenon-status
  (managed :pointer))

(define-c-function ("tenon_dlpack_device" %dlpack-device) tenon-status
  (backend tenon-backend)
  (out (:pointer tenon-dlpack-device-info)))

(define-c-function ("tenon_auto_set_strategy" %auto-set-strategy) tenon-status
  (strategy tenon-strategy))

(define-c-function ("tenon_auto_get_strategy" %auto-get-strategy) tenon-status
  (out (:pointer tenon-strategy)))

(define-c-function ("tenon_auto_set_device_limit" %auto-set-device-limit) tenon-status
  (bytes :uint64))

(define-c-function ("tenon_auto_get_device_limit" %auto-get-device-limit) tenon-status
  (out (:pointer :uint64)))

(define-c-function ("tenon_auto_is_resident" %auto-is-resident) tenon-status
  (backend tenon-backend)
  (tensor tenon-tensor)
  (out (:pointer :bool)))

(define-c-function ("tenon_auto_calibrate" %auto-calibrate) tenon-status)

(define-c-function ("tenon_auto_get_rates" %auto-get-rates) tenon-status
  (backend tenon-backend)
  (out (:pointer tenon-rates)))

(define-c-function ("tenon_auto_set_rates" %auto-set-rates) tenon-status
  (backend tenon-backend)
  (rates (:pointer tenon-rates)))

(define-c-function ("tenon_auto_estimate" %auto-estimate) tenon-status
  (backend tenon-backend)
  (op tenon-op)
  (operands (:pointer tenon-tensor))
  (count :size)
  (out (:pointer tenon-estimate)))

(define-c-function ("tenon_auto_set_profiling" %auto-set-profiling) tenon-status
  (on :bool))

(define-c-function ("tenon_auto_restart_log" %auto-restart-log) tenon-status
  (capacity :size))

(define-c-function ("tenon_auto_log_range" %auto-log-range) tenon-status
  (first (:pointer :uint64))
  (end (:pointer :uint64)))

(define-c-function ("tenon_auto_decision" %auto-decision) tenon-status
  (number :uint64)
  (out (:pointer tenon-decision)))

(define-c-function ("tenon_auto_decision_shape" %auto-decision-shape) tenon-status
  (number :uint64)
  (index :size)
  (shape (:pointer :int64))
  (capacity :size)
  (rank (:pointer :size)))

(define-c-function ("tenon_auto_explain" %auto-explain) tenon-status
  (number :uint64)
  (text (:pointer :char))
  (capacity :size)
  (size (:pointer :size)))

(define-c-function ("tenon_auto_totals" %auto-totals) tenon-status
  (backend tenon-backend)
  (out (:pointer tenon-totals)))

(define-c-function ("tenon_auto_save_trace" %auto-save-trace) tenon-status
  (path utf-8-string))
