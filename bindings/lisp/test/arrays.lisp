;;;; Tensors to and from Lisp arrays.

(in-package #:tenon.test)

(test specialised-arrays-keep-their-type-and-extremes
  (loop for (dtype type . contents)
          in `((:bool bit 1 0 1)
               (:int8 (signed-byte 8) -128 127) (:uint8 (unsigned-byte 8) 0 255)
               (:int16 (signed-byte 16) -32768 32767) (:uint16 (unsigned-byte 16) 0 65535)
               (:int32 (signed-byte 32) ,(- (ash 1 31))) (:uint32 (unsigned-byte 32) ,(1- (ash 1 32)))
               (:int64 (signed-byte 64) ,(- (ash 1 63))) (:uint64 (unsigned-byte 64) ,(1- (ash 1 64)))
               (:float32 single-float ,most-positive-single-float -0f0)
               (:float64 double-float ,most-negative-double-float 0.1d0))
        do (dolist (tensor (list (tn:tensor (typed type contents))
                                 (tn:tensor (typed t contents) :dtype dtype)))
             (is (eq dtype (tn:dtype tensor)))
             (is (typep (tn:to-array tensor) `(simple-array ,type (*))))
             (is (equal contents (elements (tn:to-array tensor)))))))

(test default-dtypes
  (loop for (object dtype) in `((1 :int32) (,(ash 1 31) :int64) (1f0 :float32) (1d0 :float64)
                                (1/2 :float64) (#(1 2) :float64) (,(typed 'fixnum '(-3)) :int64)
                                (,(typed '(unsigned-byte 2) '(3 1)) :uint8))
        do (is (eq dtype (tn:dtype (tn:tensor object))))
           (holds object (tn:tensor object))))

(test displaced-adjustable-and-filled-arrays
  (dolist (type '(t single-float (signed-byte 16) fixnum))
    (let* ((base (typed type (loop for n from 1 to 6 collect (coerce n type)) :adjustable t))
           (square (make-array '(2 2) :element-type type :displaced-to base
                                      :displaced-index-offset 2)))
      (holds 18 (tn:sum (tn:tensor square)))
      (holds #(4 5) (tn:tensor (make-array 3 :element-type type :fill-pointer 2
                                             :displaced-to square :displaced-index-offset 1)))
      (holds #(1 2 3 4 5 6 1) (tn:tensor (adjust-array base 7 :initial-element (aref base 0))))))
  (holds #2A((1 1) (0 1))
         (tn:tensor (make-array '(2 2) :element-type 'bit :displaced-to #*0001101
                                       :displaced-index-offset 3))))

(test empty-and-rank-zero-arrays
  (dolist (type '(t bit single-float))
    (let ((empty (make-array '(2 0) :element-type type)))
      (holds empty (tn:tensor empty))
      (holds empty (tn:tensor empty :dtype :int8))))
  (holds 5 (tn:tensor (make-array '() :initial-element 5)))
  (refuses tn:shape-error "9"
           (tn:tensor (make-array (make-list 9 :initial-element 1) :initial-element 0))))

(test values-convert-when-they-fit
  (holds (vector (coerce 1/3 'single-float) 2 0) (floats (vector 1/3 2 (expt 1/10 400))))
  (holds #(2 -3) (ints (typed 'double-float '(2d0 -3d0))))
  (holds #(2048 65504) (tn:tensor #(2049 65519) :dtype :float16))
  (holds #(1 0) (tn:tensor #*10 :dtype :bfloat16))
  (let ((special (tn:to-array (tn:div (floats #(0 1)) 0))))
    (dolist (array (list special (coerce special 'simple-vector)))
      (let ((back (tn:to-array (tn:tensor array :dtype :float16))))
        (is-true (nan-p (aref back 0)))
        (is (= *infinity* (aref back 1))))
      (refuses ctp:dtype-error "index (0)" (ints array)))))

(test an-integer-is-rounded-only-into-a-dtype-that-was-asked-for
  (let ((odd (1+ (ash 1 53))))
    (dolist (object (list (vector odd) (vector 0.5 1/3 (- odd)) (vector (1+ (ash 1 100)))
                          (make-array '(1 1) :initial-element odd)
                          (make-array '() :initial-element odd)))
      (refuses ctp:dtype-error "exactly" (tn:tensor object))
      (refuses ctp:dtype-error "exactly" (ctp:tensor (tn:backend :cpu) object)))
    (is (= odd (tn:item (tn:tensor odd)) (tn:item (tn:full 1 odd))
           (tn:item (tn:tensor (vector odd) :dtype :int64))))
    (is (= (1- odd) (tn:item (tn:tensor (vector odd) :dtype :float64))))
    (is (equalp (vector (1+ odd) (- (ash 1 100)) (coerce 1/3 'double-float))
                (tn:to-array (tn:tensor (vector (1+ odd) (- (ash 1 100)) 1/3)))))
    (let ((x (tn:tensor #(1 2))))
      (refuses ctp:dtype-error "exactly" (setf (tn:ref x 0) odd))
      (refuses ctp:dtype-error "exactly" (setf (tn:view x t) odd))
      (refuses ctp:dtype-error "exactly" (tn:full 2 odd :into x))
      (refuses ctp:dtype-error "exactly" (tn:arange (1- odd) (1+ odd) :into x))
      (holds #(1 2) x))
    (refuses ctp:dtype-error "exactly" (tn:arange 16777217 16777219 :step 0.5))
    (refuses ctp:dtype-error "exactly" (tn:arange odd (+ odd 2) :step 1/2 :dtype :int64))
    (is (equalp (vector odd (1+ odd))
                (tn:to-array (tn:arange odd (+ odd 2) :step 1.0 :dtype :int64))))
    (is (= 3 (tn:size (tn:arange odd (+ odd 3) :dtype :float64))))))

(test a-misfit-is-named-by-its-index
  (loop for (object dtype text)
          in `((#2A((1 2 3) (4 128 6)) :int8 "index (1 1) is 128, which does not fit :INT8")
               (,(typed '(signed-byte 32) '(0 0 -1)) :uint64 "index (2) is -1")
               (#(1 2.5) :int32 "index (1) is 2.5")
               (#(1/2) :int64 "index (0) is 1/2")
               (#(0 1 2) :bool "index (2)")
               (#(65520) :float16 "index (0)")
               (,(typed 'double-float '(0d0 1d39)) :float32 "index (1)")
               (,(vector 1 (expt 10 309)) :float64 "index (1)")
               (#(1 #C(1 2)) nil "index (1) is #C(1 2), which is not a real number")
               (#(nil) :bool "index (0) is NIL")
               ("ab" nil "index (0)")
               (,(ash 1 63) nil "does not fit :INT64")
               (:pi nil "not a real number")
               ((1 2) nil "list")
               (#(1) :float128 ":FLOAT128"))
        do (refuses ctp:dtype-error text (tn:tensor object :dtype dtype))))

(test to-array-with-an-element-type
  (let ((x (ints #(1 300))))
    (dolist (type '(t double-float (unsigned-byte 16) fixnum (complex single-float)))
      (let ((array (tn:to-array x :element-type type)))
        (is (typep array `(array ,type)))
        (is (equalp #(1 300) array))))
    (is (eql 2 (tn:to-array (floats 2) :element-type 'integer)))
    (is (eql 2d0 (tn:to-array (ints 2) :element-type 'double-float)))
    (refuses ctp:dtype-error "index (1)" (tn:to-array x :element-type '(unsigned-byte 8)))
    (refuses ctp:dtype-error "index (1)" (tn:to-array x :element-type '(integer 0 299)))))

(test an-array-too-large-for-the-heap-is-an-error
  (refuses tn:memory-error "heap" (tn:to-array (tn:broadcast (floats 1) (list (ash 1 40))))))

#+sbcl
(test boxed-elements-need-room-for-a-collection-too
  (tn:collect-garbage)
  ;; The doubles, the pointers and the boxes would fit, but not a second copy of the boxes.
  (let ((x (tn:broadcast (tn:tensor 1d0) (list (floor (internal::heap-room) 36)))))
    (refuses tn:memory-error "heap" (length (tn:to-array x :element-type t)))))

(test raw-bytes
  (let ((x (tn:from-bytes (typed '(unsigned-byte 8) '(0 #x3c 0 #xc0)) :float16 '(2))))
    (holds #(1 -2) x)
    (is (equalp #(0 #xbc 0 #x40) (tn:to-bytes (tn:neg x)))))
  (holds #(0 1) (tn:from-bytes (typed '(unsigned-byte 8) '(0 7)) :bool 2))
  (refuses tn:argument-error "takes 8" (tn:from-bytes (typed '(unsigned-byte 8) '()) :float32 2))
  (refuses tn:argument-error "octets" (tn:from-bytes #(1) :uint8 1)))

(test a-borrowed-array-is-shared-and-stays-put
  (let* ((base (typed 'single-float '(1f0 2f0 3f0 4f0 5f0 6f0)))
         (square (make-array '(2 2) :element-type 'single-float :displaced-to base
                                    :displaced-index-offset 1)))
    (tn:with-borrowed (x square)
      (tg:gc :full t)
      (setf (aref square 0 0) 7f0)
      (tn:mul x 10 :into x))
    (is (equalp #(1 70 30 40 50 6) base))
    (tn:with-borrowed (x base :read-only t)
      (is-true (tn:read-only-p (tn:declare-constant x)))
      (refuses tn:argument-error "read-only" (setf (tn:ref x 0) 0)))
    (refuses ctp:dtype-error "can't be lent" (tn:with-borrowed (x (vector 1 2)) x))))

(test a-borrowed-array-may-be-adjusted
  (let ((array (make-array 1000 :element-type 'double-float :initial-element 1d0 :adjustable t)))
    (tn:with-borrowed (x array)
      (adjust-array array 2)
      (tg:gc :full t)
      (holds 1000 (tn:sum x)))))

(test a-view-that-escapes-a-borrow-is-an-error
  (let ((array (typed 'double-float '(1d0 2d0))))
    (destructuring-bind (whole view sum)
        (tn:with-borrowed (x array) (list x (tn:view x 1) (tn:sum x)))
      (refuses tn:handle-error "WITH-BORROWED" (tn:neg whole))
      (refuses tn:handle-error "revoked" (tn:to-array view))
      (is (search "no longer live" (princ-to-string view)))
      (holds 3 sum))
    (is-false (tn:live-p (catch 'out
                           (tn:with-borrowed (x array)
                             (throw 'out (prog1 (tn:view x) (tn:free x)))))))))

(test printing
  (flet ((printed (tensor) (let ((*package* (find-package '#:cl-user))) (prin1-to-string tensor))))
    (is (equal "#<TENON:TENSOR :FLOAT32 (3) cpu [nan, inf, -inf]>"
               (printed (tn:div (floats #(0 1 -1)) 0))))
    (is (equal (format nil "#<TENON:TENSOR :INT32 (2 2) cpu~%  [[1, 2],~%   [3, 4]]>")
               (printed (ints #2A((1 2) (3 4))))))
    (is (search "(1000000) cpu [0, 1, 2, ..., 999997, 999998, 999999]"
                (printed (tn:arange 0 1000000))))))
