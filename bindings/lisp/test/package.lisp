(defpackage #:tenon.test
  (:use #:cl)
  (:import-from #:fiveam #:is #:is-true #:is-false #:signals)
  (:local-nicknames (#:a #:alexandria) (#:tn #:tenon) (#:internal #:tenon.internal)
                    (#:conformance #:cl-tensor-protocol-conformance)
                    (#:k-means #:tenon-examples.k-means) (#:two-layer #:tenon-examples.two-layer)
                    (#:viterbi #:tenon-examples.viterbi) (#:smollm2 #:tenon-examples.smollm2)))

(in-package #:tenon.test)

(fiveam:def-suite :tenon)

(defmacro test (name &body body)
  "Compiled with its file, where FiveAM would wait until it runs, so that warnings fail the build."
  (let ((function (a:symbolicate '#:test- name)))
    `(progn (defun ,function () ,@body)
            (fiveam:test (,name :suite :tenon) (,function)))))

(defparameter *infinity*
  #+sbcl sb-ext:single-float-positive-infinity #+ecl ext:single-float-positive-infinity)

(defun nan-p (number)
  (internal::nan-p number))

(defun floats (object)
  (tn:tensor object :dtype :float32))

(defun ints (object)
  (tn:tensor object :dtype :int32))

(defun typed (type contents &rest options)
  (apply #'make-array (length contents) :element-type type :initial-contents contents options))

(defun elements (object)
  (if (arrayp object)
      (loop for index below (array-total-size object) collect (row-major-aref object index))
      (list object)))

(defun near-p (expected actual tolerance)
  (and (equal (and (arrayp expected) (array-dimensions expected))
              (and (arrayp actual) (array-dimensions actual)))
       (every (lambda (e a) (and (not (nan-p a)) (<= (abs (- e a)) (* tolerance (max 1 (abs e))))))
              (elements expected) (elements actual))))

(defun check-values (form expected tensor tolerance)
  (let ((actual (tn:to-array tensor)))
    (is-true (near-p expected actual tolerance) "~S is ~S, not ~S" form actual expected)))

(defmacro holds (expected form)
  `(check-values ',form ,expected ,form 0))

(defmacro nearly-holds (expected form)
  `(check-values ',form ,expected ,form 2d-5))

(defun check-refusal (form type text function)
  (let ((outcome (handler-case (funcall function)
                   (error (condition) condition))))
    (is-true (and (typep outcome type) (search text (princ-to-string outcome)))
             "~S gave the ~S ~A, not a ~S with ~S" form (type-of outcome) outcome type text)))

(defmacro refuses (type text form)
  "FORM signals an error of TYPE whose report contains TEXT."
  `(check-refusal ',form ',type ,text (lambda () ,form)))

(defun bytes-in-use ()
  (getf (tn:memory-stats :cpu) :in-use))

(defun in-thread (function)
  "What FUNCTION returns in a new thread, or the error that it signals."
  (bt:join-thread (bt:make-thread (lambda () (handler-case (funcall function)
                                               (error (condition) condition))))))

(defun call-with-folder (function)
  (let ((folder (uiop:parse-native-namestring
                 (uiop:run-program '("mktemp" "-d") :output '(:string :stripped t))
                 :ensure-directory t)))
    (unwind-protect (funcall function (truename folder))
      (uiop:delete-directory-tree folder :validate t))))

(defmacro with-folder ((variable) &body body)
  `(call-with-folder (lambda (,variable) ,@body)))

(defun in (folder name)
  (uiop:strcat (uiop:native-namestring folder) name))
