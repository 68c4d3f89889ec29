(* OCaml 5 runs its own code on stacks in the heap, and C and its collector on the thread's. *)
type _ Effect.t += Pause : unit Effect.t

let[@inline never] label n = String.length (string_of_int n)

let[@inline never] fill count =
  let table = Hashtbl.create 16 in
  for i = 1 to count do Hashtbl.replace table i (label i) done;
  Hashtbl.length table

let[@inline never] in_fiber () =
  let size = fill 20_000 in
  Effect.perform Pause;
  size + 1

let[@inline never] round () =
  let effc (type a) (e : a Effect.t) =
    match e with
    | Pause -> Some (fun (k : (a, _) Effect.Deep.continuation) -> Effect.Deep.continue k ())
    | _ -> None
  in
  fill 20_000 + Effect.Deep.try_with in_fiber () { effc }

let () = while round () > 0 do () done
