(in-package #:tenon.test-support)

(define-thin-backend-suite :mlx
  :available-p cl-tensor-backend-mlx:mlx-available-p
  :register cl-tensor-backend-mlx:register-mlx-backend
  :variable cl-tensor-backend-mlx:*mlx-backend*)
