(in-package #:tenon.test-support)

(define-thin-backend-suite :hip
  :available-p cl-tensor-backend-hip:hip-available-p
  :register cl-tensor-backend-hip:register-hip-backend
  :variable cl-tensor-backend-hip:*hip-backend*)
