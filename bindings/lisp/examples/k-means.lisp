;;;; K-means clustering, with broadcasting, ARGMIN and SCATTER-ADD in place of loops over points.

(defpackage #:tenon-examples.k-means
  (:use #:cl)
  (:local-nicknames (#:tn #:tenon))
  (:export #:k-means #:blobs #:main))

(in-package #:tenon-examples.k-means)

(defun squared-distances (points centres)
  "From each of POINTS, (n d), to each of CENTRES, (k d). The result is (n k)."
  (tn:with-scope
    (let ((gaps (tn:sub (tn:unsqueeze points :axis 1) centres)))
      (tn:sum (tn:mul gaps gaps :into gaps) :axis -1))))

(defun spread-out-centres (points k)
  "The first point, then each time the point that is farthest from those so far."
  (tn:with-scope
    (let ((centres (tn:copy (tn:view points '(0 1)))))
      (loop repeat (1- k)
            for farthest = (tn:argmax (tn:min (squared-distances points centres) :axis 1)
                                      :keep-dims t)
            do (setf centres (tn:concat (list centres (tn:take points farthest)))))
      centres)))

(defun move-centres (centres points clusters)
  "Moves each of CENTRES, in place, to the mean of its points. One that has none stays."
  (flet ((totals (values)
           (tn:scatter-add (tn:mul centres 0) clusters values)))
    (tn:with-scope
      (let ((counts (totals 1)))
        (tn:where counts (tn:div (totals points) counts) centres :into centres)))))

(defun k-means (points k &key (most-rounds 100))
  "Groups the rows of POINTS into K clusters. Returns the centres, (k d), and each point's cluster."
  (tn:with-scope
    (let ((centres (spread-out-centres points k)))
      (flet ((nearest (&optional into)
               (tn:with-scope (tn:argmin (squared-distances points centres) :axis 1 :into into))))
        (let ((clusters (nearest)))
          (loop repeat most-rounds
                ;; Each round has a scope of its own, so memory does not grow with the rounds.
                until (tn:with-scope
                        (let ((before (tn:copy clusters)))
                          (move-centres centres points clusters)
                          (= 1 (tn:item (tn:all (tn:eq before (nearest clusters))))))))
          (values centres clusters))))))

(defun blobs (centres count)
  "COUNT random points around each row of the array CENTRES. Point I is from row I mod K."
  (destructuring-bind (k d) (array-dimensions centres)
    (tn:with-scope
      (tn:reshape (tn:add (tn:normal (list count k d) :seed 1) (tn:tensor centres :dtype :float32))
                  (list -1 d)))))

(defun main ()
  "Finds three clusters again from their points."
  (let ((truth #2A((0 0) (10 2) (-4 12))))
    (tn:with-scope
      (format t "K-means on 3000 points around ~A:~%~A~%" truth (k-means (blobs truth 1000) 3)))))
