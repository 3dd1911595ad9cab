(defsystem "cl-tensor-protocol"
  :description "Tenon's implementation of Gwang-Jin Kim's CLOS protocol for tensor backends."
  :license "MIT OR Apache-2.0"
  :pathname "src/"
  :serial t
  :components ((:file "package")
               (:file "conditions")
               (:file "backends")
               (:file "tensors"))
  :in-order-to ((test-op (test-op "cl-tensor-protocol/test"))))

(defsystem "cl-tensor-protocol/test"
  :depends-on ("cl-tensor-protocol" "fiveam")
  :pathname "test/"
  :components ((:file "registry"))
  :perform (test-op (operation system)
             (unless (symbol-call '#:fiveam '#:run! :cl-tensor-protocol)
               (error "The tests of cl-tensor-protocol failed."))))
