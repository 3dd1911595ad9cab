;;;; Reads the JSON files in a model's folder.

(in-package #:tenon-examples.smollm2)

(defun model-file (folder name)
  (let* ((folder (if (stringp folder) (uiop:parse-native-namestring folder) folder))
         (path (merge-pathnames name (uiop:ensure-directory-pathname folder))))
    (or (probe-file path)
        (error "There is no ~A. scripts/fetch-model.sh downloads the model, and prints its folder."
               (uiop:native-namestring path)))))

(defun read-json (path)
  "The file's content, with hash tables for objects and lists for arrays."
  (with-open-file (stream path :external-format :utf-8)
    (let ((*read-default-float-format* 'double-float))
      (yason:parse stream))))

(defun field (object &rest names)
  "The value under NAMES in nested JSON objects, each of which must be there."
  (dolist (name names object)
    (unless (and (hash-table-p object) (nth-value 1 (gethash name object)))
      (error "The JSON has no field ~{~A~^.~}." names))
    (setf object (gethash name object))))
