(asdf:load-system "tenon")

(defun peak-resident-bytes ()
  ;; struct rusage starts with two timevals, then ru_maxrss.
  (cffi:with-foreign-object (usage :long 64)
    (cffi:foreign-funcall "getrusage" :int 0 :pointer usage :int)
    (* (cffi:mem-aref usage :long 4) #+darwin 1 #-darwin 1024)))

(loop repeat 100 do (tenon:ones 25000000))
;; Here only a tiny view holds each one.
(loop repeat 20 do (tenon:with-scope (tenon:view (tenon:ones 25000000) 0)))
;; A scope that lasts must hoard neither its own, nor those handed up to it.
(tenon:with-scope
  (loop repeat 20 do (tenon:ones 25000000))
  (loop repeat 20 do (tenon:with-scope (tenon:ones 25000000))))

(format t "peak ~D~%" (peak-resident-bytes))
