;;;; The tests of cl-tensor-backend-mlx, where MLX must be usable.

(handler-bind ((warning #'muffle-warning))
  (asdf:load-system "cl-tensor-backend-mlx/test"))

(multiple-value-bind (usable reason) (cl-tensor-backend-mlx:mlx-available-p)
  (unless usable
    (error "MLX can't be used: ~A" reason)))

(asdf:test-system "cl-tensor-backend-mlx")
