# The decision of refund.yaml. OPA keeps no count, so it only reads the budget.
package refund

default allow := false

allow if {
	input.action == "refund"
	args := input.value
	task := data.tasks[input.task]

	count(object.keys(args) - {"order", "amount", "currency", "reason", "note"}) == 0
	is_string(args.order)
	count(args.order) <= 32
	is_number(args.amount)
	args.amount >= 0
	note := object.get(args, "note", "")
	is_string(note)
	count(note) <= 1000

	args.order == task.params.order
	args.amount <= 500
	args.currency in {"EUR", "USD"}
	args.reason in {"damaged", "late", "wrong_item"}
	args.amount <= task.facts.order_total
	task.calls < 1000000000
}
