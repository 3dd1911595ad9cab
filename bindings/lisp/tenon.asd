(defsystem "tenon"
  :description "Fast tensors from libtenon, and backends for cl-tensor-protocol."
  :license "MIT OR Apache-2.0"
  :depends-on ("cl-tensor-protocol" "alexandria" "babel" "bordeaux-threads" "cffi" "trivial-garbage"
               "uiop")
  :pathname "src/"
  :serial t
  :components ((:static-file "generated/op-names.lisp")
               (:file "package")
               (:file "host")
               (:file "conditions")
               (:file "entry-points")
               (:file "generated/c-api")
               (:file "library")
               (:file "ownership")
               (:file "arguments")
               (:file "call")
               (:file "dtypes")
               (:file "backends")
               (:file "capabilities")
               (:file "memory")
               (:file "properties")
               (:file "ops")
               (:file "generated/ops")
               (:file "network")
               (:file "arrays")
               (:file "create")
               (:file "indexing")
               (:file "signatures")
               (:file "jit")
               (:file "metadata")
               (:file "files")
               (:file "dlpack")
               (:file "scheduler")
               (:file "protocol")
               (:file "places")
               (:file "start"))
  :in-order-to ((test-op (test-op "tenon/test"))))

(defsystem "tenon/test-support"
  :description "What the tests of tenon and of the thin backends share."
  :depends-on ("tenon" "cl-tensor-protocol-conformance" "fiveam")
  :pathname "test/"
  :components ((:file "support")))

(defsystem "tenon/test"
  :depends-on ("tenon/test-support" "tenon-examples")
  :pathname "test/"
  :serial t
  :components ((:file "package")
               (:file "protocol")
               (:file "backends")
               (:file "arrays")
               (:file "ops")
               (:file "indexing")
               (:file "files")
               (:file "scheduler")
               (:file "jit")
               (:file "lifetime")
               (:file "host")
               (:file "processes")
               (:file "examples"))
  :perform (test-op (operation system) (symbol-call '#:tenon.test-support '#:run-suite :tenon)))
