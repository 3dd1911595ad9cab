;;;; What one call costs from Lisp, beside the same call from C.

(load (merge-pathnames "timing.lisp" *load-truename*))

(in-package #:tenon.bench)

(cffi:load-foreign-library (truename "build/bench/from_c.so"))

(defmacro timer (count form)
  "A function that runs FORM, which does COUNT operations, and returns the CPU seconds for each."
  `(lambda ()
     ;; Once untimed, or whoever follows the slow loop would pay for its cold caches.
     ,form
     (let ((start (now :cpu)))
       ,form
       (/ (- (now :cpu) start) ,count))))

(defmacro from-lisp (count form &optional (batch 1))
  `(timer ,count (loop repeat (/ ,count ,batch) do (tn:with-scope (loop repeat ,batch do ,form)))))

(defmacro from-c (count name a b &optional batch)
  `(timer ,count (assert (zerop (cffi:foreign-funcall ,name
                                                      :uint64 (tenon.internal::handle-of "a" ,a)
                                                      :uint64 (tenon.internal::handle-of "b" ,b)
                                                      :int ,count ,@(and batch `(:int ,batch)) :int)))))

(defun medians (&rest timers)
  (values-list (mapcar #'a:median (apply #'take-turns 41 timers))))

(defun declared-product (a b)
  (declare (type (simple-array single-float (256 256)) a b) (optimize speed (safety 0)))
  (let ((product (make-array '(256 256) :element-type 'single-float)))
    (dotimes (i 256 product)
      (dotimes (k 256)
        (let ((scale (aref a i k)))
          (dotimes (j 256)
            (incf (aref product i j) (* scale (aref b k j)))))))))

(defun microseconds (seconds)
  (format nil "~D us" (round seconds 1d-6)))

(defun time-product ()
  (let* ((a (tn:uniform '(256 256) :seed 1))
         (b (tn:uniform '(256 256) :seed 2))
         (arrays (mapcar #'tn:to-array (list a b)))
         (work "`ctp:mm`, f32 256x256x256"))
    (let ((difference (tn:sub (ctp:mm a b) (tn:tensor (apply #'declared-product arrays)))))
      (assert (< (tn:item (tn:max (tn:abs difference))) 1e-3)))
    (multiple-value-bind (lisp c loop)
        (medians (from-lisp 20 (ctp:mm a b))
                 (from-c 20 "matmul_from_c" a b)
                 (timer 1 (apply #'declared-product arrays)))
      (row work (microseconds lisp) (format nil "C: ~A" (microseconds c))
           (format nil "~,1@F%" (* 100 (1- (/ lisp c)))) "within 5%" (<= lisp (* 1.05 c)))
      (row work (microseconds lisp) (format nil "a declared loop: ~A" (microseconds loop))
           (format nil "~D times as fast" (round loop lisp)) "30 times" (>= loop (* 30 lisp))))))

(defun time-small-add (batch)
  (declare (type (integer 1 16) batch))
  (let ((a (tn:ones 16))
        (b (tn:ones 16)))
    (multiple-value-bind (c direct generic)
        (medians (from-c 10000 "add_from_c" a b batch)
                 (from-lisp 10000 (tn:add a b) batch)
                 (from-lisp 10000 (ctp:add a b) batch))
      (loop for (name lisp) in `(("tenon:add" ,direct) ("ctp:add" ,generic))
            do (row (format nil "`~A` of 16 elements, ~D to a scope" name batch)
                    (format nil "~D ns" (round lisp 1d-9)) (format nil "C: ~D ns" (round c 1d-9))
                    (format nil "~@D ns" (round (- lisp c) 1d-9)) "at most +200 ns"
                    (<= (- lisp c) 200d-9))))))

(defun time-crossing ()
  (let* ((tensor (tn:uniform (* 4 1024 1024) :seed 3))
         (array (tn:to-array tensor)))
    (declare (type (simple-array single-float (*)) array))
    (multiple-value-bind (copy in out)
        (medians (timer 1 (tenon.internal::touch (copy-seq array)))
                 (from-lisp 1 (tn:tensor array))
                 (from-lisp 1 (tn:to-array tensor)))
      (loop for (name lisp) in `(("tenon:tensor" ,in) ("to-array" ,out))
            do (row (format nil "`~A`, 16 MB of f32" name) (microseconds lisp)
                    (format nil "`copy-seq`: ~A" (microseconds copy))
                    (format nil "~,2F of its time" (/ lisp copy))
                    "at most 1.25" (<= lisp (* 1.25 copy)))))))

(setf (tn:thread-count) 1)
(start-table "Calls, on one thread")
(time-product)
(time-small-add 10)
(time-small-add 1)
(time-crossing)
