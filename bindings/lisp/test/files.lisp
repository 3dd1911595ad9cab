(in-package #:tenon.test)

(defun write-safetensors (path header payload)
  (let ((octets (babel:string-to-octets (substitute #\" #\' header) :encoding :utf-8)))
    (with-open-file (stream path :direction :output :element-type '(unsigned-byte 8))
      (write-sequence (concatenate 'vector (list (length octets) 0 0 0 0 0 0 0) octets payload)
                      stream))))

(test loading-files
  (with-folder (folder)
    (let ((path (merge-pathnames "two.safetensors" folder))
          (name (string (code-char #x3bb))))
      (write-safetensors path (format nil "{'~A':{'dtype':'U8','shape':[2],'data_offsets':[0,2]},~
                                            'a':{'dtype':'I8','shape':[1,1],'data_offsets':[2,3]}}"
                               name)
                         #(1 2 255))
      (is (equal (list "a" name) (tn:tensor-names path)))
      (holds #(1 2) (tn:load-tensor (uiop:native-namestring path) name))
      (let ((tensors (tn:load-tensors path)))
        (is (= 2 (hash-table-count tensors)))
        (holds #2A((-1)) (gethash "a" tensors)))
      (refuses tn:error "absent" (tn:load-tensor path "absent"))
      (refuses tn:argument-error "NUL" (tn:load-tensor path (format nil "a~C" (code-char 0)))))
    (write-safetensors (in folder "broken") "{'a':" #())
    (refuses tn:format-error "broken" (tn:load-tensors (in folder "broken")))
    (refuses tn:io-error "no [such] *file" (tn:load-tensors (in folder "no [such] *file")))
    (refuses tn:argument-error "path is 3" (tn:tensor-names 3))))
