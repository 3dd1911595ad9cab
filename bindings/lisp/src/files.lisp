;;;; Files of tensors. A path is a pathname, or a string as the system spells it.

(in-package #:tenon.internal)

(defun call-with-file (path function)
  (cffi:with-foreign-object (file 'tenon-file)
    (ensure-library)
    (with-resource (setf (cffi:mem-ref file 'tenon-file) 0)
        (progn (call %file-open (native-path path) file)
               (funcall function (cffi:mem-ref file 'tenon-file)))
      (%file-free (cffi:mem-ref file 'tenon-file)))))

(defun file-names (file)
  (loop for index below (call %file-count file :out)
        collect (ask-text (%file-name file index))))

(defun file-tensor (file name backend)
  (call %file-tensor file name backend :new))

(defun tenon:tensor-names (path)
  "The sorted names of the tensors in the file at PATH."
  (call-with-file path #'file-names))

(defun tenon:load-tensor (path name &key (backend tenon:*backend*))
  "The tensor called NAME in the file at PATH. Writing to it never changes the file. A large one on
the CPU is mapped, so nothing may truncate the file while it lives."
  (call-with-file path (lambda (file) (file-tensor file name backend))))

(defun tenon:load-tensors (path &key (backend tenon:*backend*))
  "An EQUAL hash table from name to tensor, of all that LOAD-TENSOR can load from the file at PATH."
  (tenon:with-scope
    (call-with-file path
                    (lambda (file)
                      (let ((tensors (make-hash-table :test 'equal)))
                        (dolist (name (file-names file) tensors)
                          (setf (gethash name tensors) (file-tensor file name backend))))))))
