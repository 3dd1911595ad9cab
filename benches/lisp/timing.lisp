;;;; What the two benchmarks share. They run on SBCL, from the repository's root.

(asdf:load-system "tenon-examples")

(defpackage #:tenon.bench
  (:use #:cl)
  (:local-nicknames (#:a #:alexandria) (#:tn #:tenon) (#:smollm2 #:tenon-examples.smollm2)))

(in-package #:tenon.bench)

(defun now (&optional (clock :wall))
  "In seconds, by one of Linux's clocks. GET-INTERNAL-REAL-TIME moves only every few milliseconds."
  (multiple-value-bind (seconds nanoseconds) (sb-unix::clock-gettime (ecase clock (:wall 1) (:cpu 2)))
    (+ seconds (* 1d-9 nanoseconds))))

(defun take-turns (rounds &rest contenders)
  "Calls CONTENDERS in turn, ROUNDS times. Returns the list of each one's results."
  (apply #'mapcar #'list (loop repeat rounds collect (mapcar #'funcall contenders))))

(defun start-table (title)
  (let ((features (ctp:features (tn:backend :cpu))))
    (format t "~%~A: SBCL ~A, ~A, ~A~%~%~
               | Work | Lisp | Beside | Result | Goal |~%|---|---|---|---|---|~%"
            title (lisp-implementation-version)
            (getf features :device) (getf features :architecture))))

(defun row (work lisp beside result goal met)
  (format t "| ~A | ~A | ~A | ~A | ~A~:[: MISSED~;~] |~%" work lisp beside result goal met)
  (finish-output))
