;;;; The protocol's backend for MLX, with and without a device.

(in-package #:tenon.test-support)

(define-thin-backend-suite :mlx
  :available-p cl-tensor-backend-mlx:mlx-available-p
  :register cl-tensor-backend-mlx:register-mlx-backend
  :variable cl-tensor-backend-mlx:*mlx-backend*)

(test (mlx-is-the-default-only-if-usable :suite :mlx)
  (is (eq (or cl-tensor-backend-mlx:*mlx-backend* (tn:backend :cpu))
          (ctp:default-backend :prefer '(:mlx :cpu)
                               :require '(:tensor-from :to-array :shape :add :mul :mm)))))

(test (mlx-declares-every-tier :suite :mlx)
  (multiple-value-bind (usable reason) (cl-tensor-backend-mlx:mlx-available-p)
    (if usable
        (let* ((mlx cl-tensor-backend-mlx:*mlx-backend*)
               (odd (ctp:tensor mlx #(16777217) :dtype :int32)))
          (is (null (ctp:missing-capabilities mlx '(:reshape :transpose :slice :mm :copy :as-dtype))))
          ;; No single float is this number.
          (is (equalp #(16777217d0) (ctp:to-array (ctp:as-dtype odd :float64)))))
        (fiveam:skip "~A" reason))))
