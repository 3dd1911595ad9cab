;;;; The Lisp part of `make demo`.

;; A first run compiles the libraries, whose notes would bury the demo. An error still shows.
(let ((*error-output* (make-broadcast-stream)))
  (asdf:load-system "tenon-examples"))

(let ((x (tenon:tensor #2A((1 2 3) (4 5 6)) :dtype :float32)))
  (format t "(tenon:matmul x (tenon:transpose x))~%~A~2%" (tenon:matmul x (tenon:transpose x))))

(tenon-examples.k-means:main)
(terpri)
(tenon-examples.two-layer:main)
