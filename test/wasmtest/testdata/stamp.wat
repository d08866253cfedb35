;; A transform that passes each message on with one more header, "version". It fails a message whose
;; value has three bytes. An argument is a JSON string without escapes, and names the topic.
;; wasmtest.Stamp patches the version, and the length of the arguments that it rejects.
;;
;; After a change: wat2wasm stamp.wat
(module
  (import "waybill_v1" "emit" (func $emit (param i32)))
  (memory (export "memory") 1)

  ;; 0: the manifest. 32: texts. 128: the output. 192: its header. 1024: the batch.
  (data (i32.const 0) "kind=transform\00")
  (data (i32.const 32) "versionVERSION.\ff\ff\ff\ff")
  (data (i32.const 64) "not for this version")
  (data (i32.const 128) "\07")
  (data (i32.const 160) "\c0\00\00\00\01")
  (data (i32.const 192) "\20\00\00\00\07\00\00\00\27\00\00\00\08")

  (func (export "waybill_v1_describe") (result i64) (i64.shl (i64.const 15) (i64.const 32)))

  (func (export "waybill_v1_reserve") (param $size i32) (result i32)
    (local $missing i32)
    (local.set $missing (i32.sub (i32.add (i32.shr_u (local.get $size) (i32.const 16)) (i32.const 2)) (memory.size)))
    (if (i32.gt_s (local.get $missing) (i32.const 0)) (then (drop (memory.grow (local.get $missing)))))
    (i32.const 1024))

  (func (export "waybill_v1_judge") (result i32)
    (local $length i32) (local $cursor i32)
    (local.set $length (i32.load (i32.const 1036)))
    (if (i32.eq (local.get $length) (i32.load (i32.const 47))) (then (return (call $refuse (i32.const 3)))))
    (i32.store (i32.const 136) (i32.add (i32.const 1025) (i32.load (i32.const 1032))))
    (i32.store (i32.const 140) (select (i32.sub (local.get $length) (i32.const 2)) (i32.const 0) (i32.gt_u (local.get $length) (i32.const 2))))
    (loop $next
      (local.set $cursor (i32.load (i32.const 1024)))
      (if (i32.eq (local.get $cursor) (i32.load (i32.const 1028))) (then (return (i32.const 0))))
      (if (i32.eq (i32.load offset=1092 (i32.mul (local.get $cursor) (i32.const 56))) (i32.const 3))
        (then (return (call $refuse (i32.const 2)))))
      (call $emit (i32.const 128))
      (i32.store (i32.const 1024) (i32.add (local.get $cursor) (i32.const 1)))
      (br $next))
    (unreachable))

  (func $refuse (param $status i32) (result i32)
    (i64.store (i32.const 1040) (i64.const 0x14_0000_0040))
    (local.get $status)))
