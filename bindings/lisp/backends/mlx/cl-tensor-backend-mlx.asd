(defsystem "cl-tensor-backend-mlx"
  :description "A cl-tensor-protocol backend on libtenon for Apple's MLX."
  :license "MIT OR Apache-2.0"
  :depends-on ("tenon")
  :components ((:file "src/backend"))
  :in-order-to ((test-op (test-op "cl-tensor-backend-mlx/test"))))

(defsystem "cl-tensor-backend-mlx/test"
  :depends-on ("cl-tensor-backend-mlx" "tenon/test-support")
  :components ((:file "test/backend"))
  :perform (test-op (operation system) (symbol-call '#:tenon.test-support '#:run-suite :mlx)))
