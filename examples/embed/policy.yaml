version: 1
upstreams:
  books: { http: "${BOOKS_URL}" } # The library never contacts it. The program supplies the fact.
facts:
  amount_due: { upstream: books, request: "GET /invoices/{args.invoice}/due" }
tools:
  read_invoice: { trusts: { supplier: $.supplier } }
  pay: {}
tasks:
  pay_invoice:
    allow:
      read_invoice: { args: { id: prompt } }
      pay:
        args: { invoice: prompt, to: { any_of: [{ seen: supplier }, ask] }, amount: any }
        verify: { amount: { fact: amount_due } }
        max_calls: 1
    done_when: [pay]
