(defsystem "cl-tensor-backend-cuda"
  :description "A cl-tensor-protocol backend on libtenon for NVIDIA GPUs, through CUDA."
  :license "MIT OR Apache-2.0"
  :depends-on ("tenon")
  :components ((:file "src/backend"))
  :in-order-to ((test-op (test-op "cl-tensor-backend-cuda/test"))))

(defsystem "cl-tensor-backend-cuda/test"
  :depends-on ("cl-tensor-backend-cuda" "tenon/test-support")
  :components ((:file "test/backend"))
  :perform (test-op (operation system) (symbol-call '#:tenon.test-support '#:run-suite :cuda)))
