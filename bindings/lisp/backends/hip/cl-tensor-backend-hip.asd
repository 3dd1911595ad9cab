(defsystem "cl-tensor-backend-hip"
  :description "A cl-tensor-protocol backend on libtenon for AMD GPUs, through HIP."
  :license "MIT OR Apache-2.0"
  :depends-on ("tenon")
  :components ((:file "src/backend"))
  :in-order-to ((test-op (test-op "cl-tensor-backend-hip/test"))))

(defsystem "cl-tensor-backend-hip/test"
  :depends-on ("cl-tensor-backend-hip" "tenon/test-support")
  :components ((:file "test/backend"))
  :perform (test-op (operation system) (symbol-call '#:tenon.test-support '#:run-suite :hip)))
