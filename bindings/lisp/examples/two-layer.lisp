;;;; A network with one hidden layer learns to tell interleaved spirals apart, by gradient descent
;;;; with the gradients written out.

(defpackage #:tenon-examples.two-layer
  (:use #:cl)
  (:local-nicknames (#:tn #:tenon))
  (:export #:spirals #:make-network #:accuracy #:train #:main))

(in-package #:tenon-examples.two-layer)

(defun spirals (classes count &key (seed 1))
  "COUNT noisy points on each of CLASSES spirals. Returns the points, (n 2), and their classes."
  (tn:with-scope
    (let* ((n (* classes count))
           (class (tn:mod (tn:arange 0 n) classes))
           (radius (tn:uniform n :low 0.15 :seed seed))
           (angle (tn:add (tn:add (tn:mul radius 5) (tn:mul class (/ (* 2 pi) classes)))
                          (tn:normal n :deviation 0.1 :seed (1+ seed))))
           (points (tn:zeros (list n 2))))
      (tn:mul radius (tn:cos angle) :into (tn:view points t 0))
      (tn:mul radius (tn:sin angle) :into (tn:view points t 1))
      (values points class))))

(defun make-network (inputs hidden classes)
  "A list of the weights and the bias of each layer."
  (list (tn:normal (list hidden inputs) :seed 10) (tn:zeros hidden)
        (tn:normal (list classes hidden) :deviation (/ (sqrt hidden)) :seed 11) (tn:zeros classes)))

(defun forward (network points)
  "The score of each class for each point, and the hidden layer's activations."
  (destructuring-bind (w1 b1 w2 b2) network
    (let ((hidden (tn:relu (tn:linear points w1 :bias b1))))
      (values (tn:linear hidden w2 :bias b2) hidden))))

(defun gradients (network points classes)
  "The gradient of the mean cross-entropy, for each tensor of NETWORK."
  (multiple-value-bind (scores hidden) (forward network points)
    (destructuring-bind (n k) (coerce (tn:shape scores) 'list)
      (let* ((d-scores (tn:div (tn:sub (tn:softmax scores) (tn:take (tn:eye k) classes)) n))
             (d-hidden (tn:where hidden (tn:matmul d-scores (third network)) 0)))
        (list (tn:matmul (tn:transpose d-hidden) points) (tn:sum d-hidden :axis 0)
              (tn:matmul (tn:transpose d-scores) hidden) (tn:sum d-scores :axis 0))))))

(defun accuracy (network points classes)
  "The fraction of POINTS that NETWORK puts in the right class."
  (tn:with-scope
    (tn:item (tn:mean (tn:eq (tn:argmax (forward network points) :axis 1) classes)))))

(defun train (network points classes &key (rate 0.5) (most-steps 5000))
  "Changes NETWORK until it gets every point right. Returns the steps taken, or NIL if it gave up."
  (dotimes (step most-steps)
    (when (= 1 (accuracy network points classes))
      (return step))
    ;; The updates are in place, so everything else that a step makes can go.
    (tn:with-scope
      (loop for parameter in network
            for gradient in (gradients network points classes)
            do (tn:sub parameter (tn:mul gradient rate) :into parameter)))))

(defun main ()
  "Trains on three spirals, and tests on other points from them."
  (tn:with-scope
    (let* ((network (make-network 2 64 3))
           (steps (multiple-value-call #'train network (spirals 3 100))))
      (format t "A two-layer network ~:[did not learn three spirals~;~
                 ~:*learnt three spirals in ~D steps~]. ~
                 It gets ~,1F% of new points right.~%"
              steps (* 100 (multiple-value-call #'accuracy network (spirals 3 300 :seed 7)))))))
