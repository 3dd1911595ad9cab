;;;; Files of tensors. A path is a pathname, or a string as the system spells it.

(in-package #:tenon.internal)

(defun call-with-file (path function &key copy map alone (max-expanded-bytes 0))
  (with-struct (options tenon-file-options
                (flags (logior (if copy +file-copy+ 0) (if map +file-map+ 0)
                               (if alone +file-alone+ 0)))
                (max-expanded-bytes (to-uint64 "max-expanded-bytes" max-expanded-bytes)))
    (with-handle (file %file-free (%file-open-with (native-path path) options))
      (funcall function file))))

(defmacro with-file ((file path &rest options) &body body)
  `(call-with-file ,path (lambda (,file) ,@body) ,@options))

(defun file-names (file)
  (loop for index below (call %file-count file :out)
        collect (ask-text (%file-name file index))))

(defun file-dtype (file name)
  (number-dtype (call %file-dtype file name :out)))

(defun tenon:tensor-names (path &key alone)
  "The sorted names of the tensors in the file at PATH."
  (with-file (file path :alone alone)
    (file-names file)))

(defun tenon:list-tensors (path &key alone)
  "A plist of :NAME, :DTYPE, :TYPE-NAME and :SHAPE for each tensor in the file at PATH, and second
the file's format. :DTYPE is NIL for a type that Tenon lacks. No data is read."
  (with-file (file path :alone alone)
    (values (loop for name in (file-names file)
                  collect (list :name name
                                :dtype (file-dtype file name)
                                :type-name (ask-text (%file-type-name file name))
                                :shape (ask-list (signed-byte 64) (%file-shape file name))))
            (to-keyword (%format-name (call %file-format file :out))))))

(defun tenon:file-metadata (path &key as-tensors alone)
  "An EQUAL hash table of the metadata in the file at PATH. A text is a string, a lone bool is T or
NIL, a list of numbers is a specialised vector, and any other list is a simple vector. With
AS-TENSORS, numbers and their lists are tensors. Either way, SAVE-TENSORS writes back what was read."
  (with-file (file path :alone alone)
    (let ((metadata (make-hash-table :test 'equal)))
      (dotimes (index (call %file-key-count file :out) metadata)
        (let ((key (ask-text (%file-key file index))))
          (with-handle (value %value-free (%file-value file key))
            (remember-dtype key value)
            (setf (gethash key metadata) (from-value value as-tensors))))))))

(defun tenon:load-tensor (path name &key (backend tenon:*backend*) copy map alone
                                      (max-expanded-bytes 0))
  "The tensor called NAME in the file at PATH; that of a .npy file is called \"\". Writing to it
never changes the file. It is a copy, the default that COPY names. With MAP a large one is mapped, and
may be larger than memory, but nothing may write to the file or truncate it while the tensor lives.
ALONE opens one part of a split GGUF without the others."
  (with-file (file path :copy copy :map map :alone alone :max-expanded-bytes max-expanded-bytes)
    (call %file-tensor file name backend :new)))

(defun tenon:load-tensors (path &key (backend tenon:*backend*) copy map alone (max-expanded-bytes 0)
                                  skip-unsupported)
  "An EQUAL hash table from name to tensor, as LOAD-TENSOR gives them, of the file at PATH.
SKIP-UNSUPPORTED leaves out those of a type that Tenon lacks, which are otherwise an error."
  (tenon:with-scope
    (with-file (file path :copy copy :map map :alone alone :max-expanded-bytes max-expanded-bytes)
      (let ((tensors (make-hash-table :test 'equal)))
        (dolist (name (file-names file) tensors)
          (when (or (not skip-unsupported) (file-dtype file name))
            (setf (gethash name tensors) (call %file-tensor file name backend :new))))))))

;;; Saving

(defun to-pairs (name table)
  (cond ((hash-table-p table) (sort (a:hash-table-alist table) #'string< :key #'pair-name))
        ((and (a:proper-list-p table) (every #'consp table)) table)
        (t (fail 'tenon:argument-error "~A is a ~S; it must be a hash table or an alist"
                 name (type-of table)))))

(defun pair-name (pair)
  (to-c-string "a name" (car pair)))

(defun call-with-names (pairs function)
  "Calls FUNCTION with a C array of the names in PAIRS."
  (let ((pointers (make-array (length pairs) :element-type '(unsigned-byte 64) :initial-element 0)))
    (with-resource nil
        (cffi:with-pointer-to-vector-data (names pointers)
          (loop for pair in pairs
                for index from 0
                do (setf (cffi:mem-aref names :pointer index)
                         (cffi:foreign-string-alloc (pair-name pair) :encoding :utf-8)))
          (funcall function names))
      (loop for address across pointers
            unless (zerop address)
              do (cffi:foreign-string-free (cffi:make-pointer address))))))

(defun format-number (format)
  (case format
    ((nil) 0)
    (:safetensors +format-safetensors+)
    (:gguf +format-gguf+)
    (:npy +format-npy+)
    (t (fail 'tenon:argument-error "format is ~S; use :SAFETENSORS, :GGUF or :NPY" format))))

(defun tenon:save-tensors (path tensors &key metadata format)
  "Replaces the file at PATH in one step, and returns PATH. TENSORS and METADATA are hash tables or
alists with strings as keys; for .npy, TENSORS is one tensor. Metadata takes what FILE-METADATA
gives. FORMAT is :SAFETENSORS, :GGUF or :NPY, and by default goes by the extension."
  (let* ((tensors (if (typep tensors 'tenon:tensor) `(("" . ,tensors)) (to-pairs "tensors" tensors)))
         (handles (map '(simple-array (unsigned-byte 64) (*))
                       (lambda (pair) (handle-of (pair-name pair) (cdr pair)))
                       tensors))
         (metadata (to-pairs "metadata" metadata)))
    (flet ((save (names keys values)
             (cffi:with-pointer-to-vector-data (places values)
               (with-struct (options tenon-save-options
                             (keys keys) (values places) (key-count (length values)))
                 (call %save (native-path path) (format-number format) names (:list handles)
                       options)))))
      (keeping-alive (tensors)
        (call-with-names
         tensors
         (lambda (names)
           (call-with-names
            metadata
            (lambda (keys)
              (call-with-values (mapcar #'value-to-save metadata) (a:curry #'save names keys))))))))
    path))
