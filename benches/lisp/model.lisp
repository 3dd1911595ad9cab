;;;; The Lisp SmolLM2 beside tenon-generate. Both must write the same text.

(load (merge-pathnames "timing.lisp" *load-truename*))

(in-package #:tenon.bench)

(defparameter *folder* (uiop:getenv "MODEL"))
(defparameter *tokenizer* (smollm2:load-tokenizer *folder*))
(defparameter *new-tokens* 128)

(defparameter *prompt*
  (subseq (smollm2:encode *tokenizer* (format nil "~{~D~^, ~}" (a:iota 512 :start 1))) 0 512)
  "Counting has one sure continuation, so rounding can't send the two sides different ways.")

(defun time-generation (model)
  "A plist of the :TEXT, and of the tokens a second for the :PROMPT and for the :DECODE after it."
  (let* ((start (now))
         (prompted nil)
         (ids (smollm2:generate model *prompt* *new-tokens*
                                :on-token (lambda (id)
                                            (declare (ignore id))
                                            (setf prompted (or prompted (now))))))
         (end (now)))
    (list :text (smollm2:decode *tokenizer* ids)
          :prompt (/ (length *prompt*) (- prompted start))
          :decode (/ (1- (length ids)) (- end prompted)))))

(defun run-lisp (dtype)
  "Starts as tenon-generate does: with fresh memory, and the weights repacked before the clock runs."
  (tn:collect-garbage)
  (tn:trim-memory)
  (let ((model (smollm2:load-model *folder* :dtype dtype)))
    (smollm2:generate model '(1) 1)
    (time-generation model)))

(defun run-c++ (dtype)
  (multiple-value-bind (text report)
      (uiop:run-program (list "env" (format nil "LD_PRELOAD=~A" (tn:load-library))
                              "build/bin/tenon-generate" "--model" *folder*
                              "--prompt" (smollm2:decode *tokenizer* *prompt*)
                              "--tokens" (princ-to-string *new-tokens*)
                              "--dtype" (substitute #\_ #\- (string dtype)))
                        :output :string :error-output :string)
    (flet ((rate (phase)
             (let ((comma (position #\, report :start (search phase report))))
               (uiop:safe-read-from-string report :start (1+ comma)))))
      (list :text text :prompt (rate "prompt:") :decode (rate "decode:")))))

(defun compare (dtype)
  (destructuring-bind (lisp c++) (take-turns 7 (a:curry #'run-lisp dtype) (a:curry #'run-c++ dtype))
    (flet ((all (key runs) (mapcar (a:rcurry #'getf key) runs)))
      (assert (equal (all :text lisp) (all :text c++)))
      (dolist (phase '(:prompt :decode))
        ;; The fastest run, since other load on the machine only ever slows one.
        (let ((ours (reduce #'max (all phase lisp)))
              (theirs (reduce #'max (all phase c++))))
          (row (format nil "~(~A, ~A~)" dtype phase)
               (format nil "~D tokens/s" (round ours)) (format nil "C++: ~D" (round theirs))
               (format nil "~,1@F%" (* 100 (1- (/ ours theirs)))) "within 10%"
               (>= ours (* 0.9 theirs))))))))

(start-table (format nil "SmolLM2-135M, on ~R thread~:P" (tn:thread-count)))
(mapc #'compare '(:q8-0 :q4-0))
