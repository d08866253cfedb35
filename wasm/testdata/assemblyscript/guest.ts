// A matcher that uses AssemblyScript's standard library. A message's key says what to do.

let batch = new ArrayBuffer(0);

export function waybill_v1_describe(): u64 {
  return 0;
}

export function waybill_v1_reserve(size: i32): usize {
  batch = new ArrayBuffer(size);
  return changetype<usize>(batch);
}

export function waybill_v1_judge(): i32 {
  const head = changetype<usize>(batch);
  for (let i = load<u32>(head); i < load<u32>(head, 4); store<u32>(head, ++i)) {
    const record = head + 24 + 56 * i;
    if (judge(String.UTF8.decodeUnsafe(head + load<u32>(record, 32), load<u32>(record, 36)))) return 1;
  }
  return 0;
}

function judge(key: string): bool {
  if (key == "throw") throw new Error("no \x1bluck 📦");
  if (key == "index") return firstLine([]) > 0;
  if (key == "log") {
    console.log("é 📦");
    console.error("bad");
    console.assert(true, "unseen");
    console.assert(false, "seen");
    trace("total", 2, 1.5, 3);
  }
  return key == "world" && Date.now() > 1_700_000_000_000 && performance.now() > 0 && Math.random() != Math.random();
}

function firstLine(lines: i32[]): i32 {
  return lines[0];
}
