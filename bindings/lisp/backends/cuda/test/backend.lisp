(in-package #:tenon.test-support)

(define-thin-backend-suite :cuda
  :available-p cl-tensor-backend-cuda:cuda-available-p
  :register cl-tensor-backend-cuda:register-cuda-backend
  :variable cl-tensor-backend-cuda:*cuda-backend*)
