;;;; Views, indices and SETF.

(in-package #:tenon.test)

(test reading-elements-and-parts
  (let ((x (tn:reshape (tn:arange 0 12) '(3 4))))
    (is (eql 6 (tn:ref x 1 2)))
    (is (eql 8 (tn:ref x -1 -4)))
    (is (eql 1.5 (tn:ref (floats 1.5))))
    (is (eql 11 (tn:item (tn:view x '(2) '(3)))))
    (holds #(4 5 6 7) (tn:view x 1))
    (holds #(3 7 11) (tn:view x t -1))
    (holds #2A((9 11) (5 7)) (tn:view x '(nil 0 -1) '(1 nil 2)))
    (refuses tn:index-error "index 4 is out of range for axis 1" (tn:ref x 0 4))
    (refuses tn:index-error "index -4" (tn:view x -4))
    (refuses ctp:shape-error "rank 2" (tn:ref x 0))
    (refuses ctp:shape-error "3 subscripts" (tn:view x 0 0 0))
    (refuses ctp:shape-error "one element" (tn:item x))
    (refuses tn:argument-error "integers" (tn:ref x 0 t))
    (refuses tn:argument-error "axis 0 is :ALL" (tn:view x :all))))

(test writing-elements-and-parts
  (let ((x (tn:zeros '(2 3) :dtype :int8)))
    (setf (tn:view x 0) (ints #(1 2 3))
          (tn:view x t -1) 9)
    (is (eql 5 (incf (tn:ref (tn:transpose x) 0 1) 5)))
    (refuses ctp:dtype-error "128" (setf (tn:ref x 0 0) 128))
    (refuses ctp:dtype-error "0.5" (setf (tn:view x) 0.5))
    (holds #2A((1 2 9) (5 0 9)) x)))

(test a-view-is-a-tensor-of-its-own
  (let* ((x (ints #(1 2)))
         (view (tn:view x t)))
    (tn:free x)
    (holds #(1 2) view)))

(test a-finite-value-is-never-quantized-to-infinity
  (loop for (dtype steps) in '((:q8-0 127) (:q4-0 8) (:q5-0 16) (:q4-1 1) (:q5-1 1) (:q2-k 15)
                               (:q3-k 128) (:q4-k 63) (:q5-k 63) (:q6-k 4096))
        for largest = (* steps -65504)
        do (holds largest (tn:max (tn:cast (tn:full 256 largest :dtype dtype) :float32)))
           (let ((array (make-array 256 :element-type 'single-float :initial-element 0f0)))
             (setf (aref array 5) (* 1.001 largest))
             (refuses tn:dtype-error "whose blocks hold" (tn:tensor array :dtype dtype)))))

(test quantized-tensors
  (let ((x (tn:cast (tn:reshape (tn:arange 127 95 :step -1 :dtype :float32) '(1 32)) :q8-0)))
    (is (= 34 (tn:byte-size x)))
    (is (eql 122f0 (tn:ref x 0 5)))
    (is (eql 96f0 (aref (tn:to-array x) 0 31)))
    (is (equalp (tn:to-bytes x) (tn:to-bytes (tn:tensor (tn:to-array x) :dtype :q8-0))))))

(test packed-weights
  (let* ((plain (tn:cast (tn:normal '(32 256)) :q4-k))
         (packed (tn:pack plain)))
    (is (equal '(nil t) (mapcar #'tn:packed-p (list plain packed))))
    (is (equalp (tn:to-bytes plain) (tn:to-bytes packed)))))

(test a-write-to-a-copy-in-the-same-form-is-refused
  (let ((x (ints #2A((1 2) (3 4)))))
    (macrolet ((lost (&rest forms)
                 `(progn ,@(loop for form in forms
                                 collect `(refuses tn:argument-error "would be lost" ,form)))))
      (lost (setf (tn:view (tn:take x 0)) 9)
            (setf (tn:ref (tn:reshape (tn:transpose x) '(-1)) 0) 9)
            (incf (tn:ref (tn:select (tn:add x x) 0) 0))
            (setf (tn:view (ctp:reshape x '(4) :copy t) t) 9)
            (tn:assign 9 (tn:cast x :int32))
            (tn:neg x :into (tn:transpose (tn:copy x)))))
    (holds #2A((1 2) (3 4)) x)
    (setf (tn:ref (tn:reshape x '(-1)) 1) 7)
    (incf (tn:ref (tn:reshape (tn:transpose x) '(2 1 2)) 0 0 1))
    (setf (tn:ref (tn:abs x :into x) 0 0) 0)
    (setf (apply #'tn:ref x '(1 1)) 5)
    (holds #2A((0 -7) (-4 -5)) (tn:neg x :into (tn:zeros '(2 2) :dtype :int32)))))
