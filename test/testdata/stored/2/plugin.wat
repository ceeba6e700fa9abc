;; A plugin for ABI 1. It imports every function of kz_v1, so that none can change its name or type.
;; It stores each message's id and body as a note, and emits the body again.
(module
  (import "kz_v1" "read_message" (func $read_message (param i32 i32)))
  (import "kz_v1" "set_reason" (func $set_reason (param i32 i32)))
  (import "kz_v1" "set_retry_after" (func (param i32)))
  (import "kz_v1" "config" (func $config (param i32 i32 i32 i32) (result i32)))
  (import "kz_v1" "log" (func (param i32 i32 i32)))
  (import "kz_v1" "log_enabled" (func (param i32) (result i32)))
  (import "kz_v1" "exec" (func $exec (param i32 i32)))
  (import "kz_v1" "emit" (func $emit (param i32 i32 i32 i32 i32)))
  (import "kz_v1" "query" (func (param i32 i32) (result i32)))
  (import "kz_v1" "http" (func (param i32 i32 i32 i32) (result i32)))
  (import "kz_v1" "read_answer" (func (param i32 i32) (result i32)))

  ;; The event's type is at 64, the statement at 1024, the head at 8192 and the body at 32768.
  (memory (export "memory") 1)
  (data (i32.const 0) "emits")
  (data (i32.const 16) "the body is empty")
  (data (i32.const 1024) "\04\00\00\00note")
  (global $type_length (mut i32) (i32.const 0))

  (func (export "kz_v1_start") (result i32)
    (global.set $type_length (call $config (i32.const 0) (i32.const 5) (i32.const 64) (i32.const 255)))
    (i32.lt_s (global.get $type_length) (i32.const 1)))

  (func (export "kz_v1_handle") (param $head_length i32) (param $body_length i32) (result i32)
    (local $id_size i32)
    (if (i32.eqz (local.get $body_length))
      (then
        (call $set_reason (i32.const 16) (i32.const 17))
        (return (i32.const 2))))
    (call $read_message (i32.const 8192) (i32.const 32768))

    ;; The id follows the attempt and the version. With its length, it is the first argument as it stands.
    (local.set $id_size (i32.add (i32.load (i32.const 8200)) (i32.const 4)))
    (memory.copy (i32.const 1032) (i32.const 8200) (local.get $id_size))
    (i32.store offset=1032 (local.get $id_size) (local.get $body_length))
    (memory.copy (i32.add (i32.const 1036) (local.get $id_size)) (i32.const 32768) (local.get $body_length))
    (call $exec (i32.const 1024) (i32.add (i32.const 12) (i32.add (local.get $id_size) (local.get $body_length))))

    (call $emit (i32.const 64) (global.get $type_length) (i32.const 1) (i32.const 32768) (local.get $body_length))
    (i32.const 0)))
