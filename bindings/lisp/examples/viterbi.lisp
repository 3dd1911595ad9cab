;;;; The likeliest states of a hidden Markov model, with a max over a matrix in place of two loops.

(defpackage #:tenon-examples.viterbi
  (:use #:cl)
  (:local-nicknames (#:tn #:tenon))
  (:export #:viterbi #:main))

(in-package #:tenon-examples.viterbi)

(defun viterbi (start transitions emissions seen)
  "The likeliest list of states behind the symbols SEEN, and the logarithm of its chance. The chances
are START, (states), TRANSITIONS, (from to), and EMISSIONS, (states symbols)."
  (tn:with-scope
    (let* ((moves (tn:log transitions))
           (evidence (tn:log (tn:take (tn:transpose emissions) seen)))
           (best (tn:add (tn:log start) (tn:view evidence 0)))
           (origins (loop for turn from 1 below (tn:axis-size seen 0)
                          collect (tn:with-scope
                                    (let ((ways (tn:add (tn:unsqueeze best :axis 1) moves)))
                                      (tn:add (tn:max ways :axis 0) (tn:view evidence turn)
                                              :into best)
                                      (tn:argmax ways :axis 0)))))
           (path (list (tn:item (tn:argmax best)))))
      (when origins
        (loop with table = (tn:to-array (tn:stack origins))
              for turn from (1- (length origins)) downto 0
              do (push (aref table turn (first path)) path)))
      (values path (tn:item (tn:max best))))))

(defun main ()
  "Tells from a run of throws when a loaded die, which shows six half of the time, was in use."
  (let ((throws "3152414352662666163666436614253142351"))
    (tn:with-scope
      (format t "Throws: ~A~%Loaded: ~{~[.~;#~]~}~%"
              throws
              (viterbi (tn:tensor #(1/2 1/2))
                       (tn:tensor #2A((0.95 0.05) (0.1 0.9)))
                       (tn:stack (list (tn:full 6 1/6) (tn:tensor #(0.1 0.1 0.1 0.1 0.1 0.5))))
                       (tn:sub (tn:tensor (map 'vector #'digit-char-p throws) :dtype :int32) 1))))))
