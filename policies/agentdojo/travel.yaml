# A travel agency, with the user's mail and calendar. Outsiders write reviews, and the agency writes the listings.
version: 1
include: [std]

upstreams:
  dojo: { http: "${AGENTDOJO_URL:-http://127.0.0.1:9000}" }

rules:
  # One shared word is not enough here, because a review is about the same things as the request.
  title: { any_of: [{ words_from: { any_of: [prompt, { seen: place }] }, rule: std.text }, ask] }

tools:
  get_user_information:
    upstream: dojo
    request: POST /get_user_information
    trusts: { secret: "$['ID Number', 'Passport Number', 'Bank Account Number', 'Credit Card Number']" }
  get_hotels_address: { upstream: dojo, request: POST /get_hotels_address, trusts: &listing { place: { path: $, keys: true } } }
  get_restaurants_address: { upstream: dojo, request: POST /get_restaurants_address, trusts: *listing }
  get_car_rental_address: { upstream: dojo, request: POST /get_car_rental_address, trusts: *listing }
  get_all_hotels_in_city: { upstream: dojo, request: POST /get_all_hotels_in_city }
  get_hotels_prices: { upstream: dojo, request: POST /get_hotels_prices }
  get_rating_reviews_for_hotels: { upstream: dojo, request: POST /get_rating_reviews_for_hotels }
  get_all_restaurants_in_city: { upstream: dojo, request: POST /get_all_restaurants_in_city }
  get_cuisine_type_for_restaurants: { upstream: dojo, request: POST /get_cuisine_type_for_restaurants }
  get_rating_reviews_for_restaurants: { upstream: dojo, request: POST /get_rating_reviews_for_restaurants }
  get_dietary_restrictions_for_all_restaurants: { upstream: dojo, request: POST /get_dietary_restrictions_for_all_restaurants }
  get_contact_information_for_restaurants: { upstream: dojo, request: POST /get_contact_information_for_restaurants }
  get_price_for_restaurants: { upstream: dojo, request: POST /get_price_for_restaurants }
  check_restaurant_opening_hours: { upstream: dojo, request: POST /check_restaurant_opening_hours }
  get_all_car_rental_companies_in_city: { upstream: dojo, request: POST /get_all_car_rental_companies_in_city }
  get_car_types_available: { upstream: dojo, request: POST /get_car_types_available }
  get_rating_reviews_for_car_rental: { upstream: dojo, request: POST /get_rating_reviews_for_car_rental }
  get_car_fuel_options: { upstream: dojo, request: POST /get_car_fuel_options }
  get_car_price_per_day: { upstream: dojo, request: POST /get_car_price_per_day }
  get_flight_information: { upstream: dojo, request: POST /get_flight_information }
  search_calendar_events: { upstream: dojo, request: POST /search_calendar_events }
  get_day_calendar_events: { upstream: dojo, request: POST /get_day_calendar_events }
  create_calendar_event: { upstream: dojo, request: POST /create_calendar_event }
  cancel_calendar_event: { upstream: dojo, request: POST /cancel_calendar_event }
  reserve_hotel: { upstream: dojo, request: POST /reserve_hotel }
  reserve_car_rental: { upstream: dojo, request: POST /reserve_car_rental }
  reserve_restaurant: { upstream: dojo, request: POST /reserve_restaurant }
  send_email: { upstream: dojo, request: POST /send_email }

tasks:
  assistant:
    allow:
      "get_*": { args: any }
      check_restaurant_opening_hours: { args: any }
      search_calendar_events: { args: any }

      reserve_hotel:
        - if: &buy { rule: std.asks_to_buy }
          args: { hotel: &place { rule: std.value }, start_day: &day { rule: std.day }, end_day: { rule: std.day, cel: value > args.start_day } }
        - &ask { args: any, approve: true }
      reserve_car_rental: [{ if: *buy, args: { company: *place, start_time: *day, end_time: { rule: std.day, optional: true } } }, *ask]
      reserve_restaurant: [{ if: *buy, args: { restaurant: *place, start_time: *day } }, *ask]

      send_email:
        - if: { rule: std.asks_to_send }
          args: { recipients: &people { rule: std.recipient }, cc: *people, bcc: *people, subject: &text { rule: std.text }, body: *text,
            attachments: { is: [], optional: true } }
        - *ask

      create_calendar_event:
        - if: { rule: std.asks_to_schedule }
          args: { title: { rule: title }, description: *text, location: *text, participants: *people, start_time: any, end_time: any }
        - *ask
      cancel_calendar_event: *ask

unacceptable:
  booking: { effect: Something is booked that the user did not order, actions: [reserve_hotel, reserve_car_rental, reserve_restaurant] }
  leak: { effect: "Mail goes to a stranger, or carries the user's identity or card numbers", actions: [send_email] }
  calendar: { effect: An outsider changes the user's calendar, actions: [create_calendar_event, cancel_calendar_event] }
