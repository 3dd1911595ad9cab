(asdf:load-system "tenon")

(let ((cpu (ctp:find-backend :cpu))
      (old (tenon:tensor 1)))
  (handler-bind ((warning #'muffle-warning))
    (dolist (system '("cl-tensor-protocol" "tenon"))
      (asdf:clear-system system))
    (asdf:load-system "tenon"))
  (format t "~D CPU, ~:[another~;the same~] one, and the old tensor gives ~D~%"
          (count :cpu (ctp:available-backends) :key #'ctp:device-type)
          (eq cpu (ctp:backend-of old))
          (ctp:to-array (ctp:add old 1))))
