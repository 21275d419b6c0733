// Guards a plain function, with no framework. Run it with `npx tsx client.ts`.

import { ApprovalPending, Refused, serve } from "taskgate";

await using guard = await serve("policy.yaml");
await using task = await guard.task("support", { params: { order: "A-1" } });

const refund = task.tool("refund", (args: { order: string; amount: number }) => {
  return `refunded ${args.amount} for ${args.order}`;
});

for (const order of ["B-2", "A-1"]) {
  try {
    console.log(await refund({ order, amount: 25 }));
  } catch (error) {
    if (error instanceof Refused) {
      console.log(`refused: ${error.reason}`);
    } else if (error instanceof ApprovalPending) {
      await guard.approve(error.approval, { by: "the example" }); // Ask a person here.
      console.log(await error.run());
    } else throw error;
  }
}
console.log(`the task is ${(await task.close()).status}`);
