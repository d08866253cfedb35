;; The pipe plan's transform. It passes each message on three times, with the headers "part" and
;; "module". If the value's length is a multiple of 97, it fails the message after two of them.
;; splitModule patches the version.
;;
;; After a change: wat2wasm split.wat
(module
  (import "waybill_v1" "emit" (func $emit (param i32)))
  (memory (export "memory") 1)

  ;; 0: the manifest. 32: texts. 128: the output. 192: its headers. 1024: the batch.
  (data (i32.const 0) "kind=transform\00")
  (data (i32.const 32) "part?moduleVERSION...")
  (data (i32.const 64) "poisoned on purpose")
  (data (i32.const 128) "\07")
  (data (i32.const 160) "\c0\00\00\00\02")
  (data (i32.const 192) "\20\00\00\00\04\00\00\00\24\00\00\00\01\00\00\00" "\25\00\00\00\06\00\00\00\2b\00\00\00\0a")

  (func (export "waybill_v1_describe") (result i64) (i64.const 0x0f_0000_0000))

  (func (export "waybill_v1_reserve") (param $size i32) (result i32)
    (drop (memory.grow (i32.sub (i32.add (i32.shr_u (local.get $size) (i32.const 16)) (i32.const 2)) (memory.size))))
    (i32.const 1024))

  (func $part (param $digit i32)
    (i32.store8 (i32.const 36) (local.get $digit))
    (call $emit (i32.const 128)))

  (func (export "waybill_v1_judge") (result i32)
    (local $cursor i32)
    (loop $next
      (local.set $cursor (i32.load (i32.const 1024)))
      (if (i32.eq (local.get $cursor) (i32.load (i32.const 1028))) (then (return (i32.const 0))))
      (call $part (i32.const 0x30))
      (call $part (i32.const 0x31))
      (if (i32.eqz (i32.rem_u (i32.load offset=1092 (i32.mul (local.get $cursor) (i32.const 56))) (i32.const 97)))
        (then
          (i64.store (i32.const 1040) (i64.const 0x13_0000_0040))
          (return (i32.const 2))))
      (call $part (i32.const 0x32))
      (i32.store (i32.const 1024) (i32.add (local.get $cursor) (i32.const 1)))
      (br $next))
    (unreachable)))
