openapi: 3.1.0
info:
  title: ratelimit admin API
  version: "1"
  description: |
    Reads and edits tiers, policies and overrides, adds and voids credits, explains customers, and rolls changes back.

    The application's authoriser decides how requests are authenticated. Bodies are spelled as in the catalog file and
    checked by its rules, so an unknown key is an error, as is an unknown query parameter. A body holds at most 1 MiB.
    Later releases may add fields to responses.
  license: {name: MIT, identifier: MIT}
servers:
  - url: .
    description: api/v1 under the group where admin is mounted
# Any one of these, as the application chooses. The empty one is for a proxy or a client certificate.
security:
  - basic: []
  - bearer: []
  - {}

paths:
  /openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: Read this file
      responses:
        "200": {description: This file, content: {application/yaml: {}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /default-tier:
    get:
      operationId: getDefaultTier
      summary: Read the default tier
      responses:
        "200": {$ref: "#/components/responses/DefaultTier"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putDefaultTier
      summary: Create or replace the default tier
      parameters:
        - $ref: "#/components/parameters/ifMatch"
        - $ref: "#/components/parameters/ifNoneMatch"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/DefaultTier"}}}
      responses:
        "200": {$ref: "#/components/responses/DefaultTier"}
        "201": {$ref: "#/components/responses/DefaultTier"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "412": {$ref: "#/components/responses/Stale"}
        "422": {$ref: "#/components/responses/Invalid"}
        "428": {$ref: "#/components/responses/NoPrecondition"}
        default: {$ref: "#/components/responses/Problem"}
  /tiers:
    get:
      operationId: listTiers
      summary: List tiers by name
      parameters:
        - $ref: "#/components/parameters/size"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/TierList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /tiers/{name}:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getTier
      summary: Read a tier
      responses:
        "200": {$ref: "#/components/responses/Tier"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putTier
      summary: Create or replace a tier
      parameters:
        - $ref: "#/components/parameters/ifMatch"
        - $ref: "#/components/parameters/ifNoneMatch"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Tier"}}}
      responses:
        "200": {$ref: "#/components/responses/Tier"}
        "201": {$ref: "#/components/responses/Tier"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/InUse"}
        "412": {$ref: "#/components/responses/Stale"}
        "422": {$ref: "#/components/responses/Invalid"}
        "428": {$ref: "#/components/responses/NoPrecondition"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteTier
      summary: Delete a tier
      parameters:
        - $ref: "#/components/parameters/ifMatch"
      responses:
        "204": {description: Deleted}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/InUse"}
        "412": {$ref: "#/components/responses/Stale"}
        "422": {$ref: "#/components/responses/Invalid"}
        "428": {$ref: "#/components/responses/NoPrecondition"}
        default: {$ref: "#/components/responses/Problem"}
  /policies:
    get:
      operationId: listPolicies
      summary: List policies by name
      parameters:
        - $ref: "#/components/parameters/size"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/PolicyList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /policies/{name}:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getPolicy
      summary: Read a policy
      responses:
        "200": {$ref: "#/components/responses/Policy"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putPolicy
      summary: Create or replace a policy
      parameters:
        - $ref: "#/components/parameters/ifMatch"
        - $ref: "#/components/parameters/ifNoneMatch"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}
      responses:
        "200": {$ref: "#/components/responses/Policy"}
        "201": {$ref: "#/components/responses/Policy"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/InUse"}
        "412": {$ref: "#/components/responses/Stale"}
        "422": {$ref: "#/components/responses/Invalid"}
        "428": {$ref: "#/components/responses/NoPrecondition"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deletePolicy
      summary: Delete a policy
      parameters:
        - $ref: "#/components/parameters/ifMatch"
      responses:
        "204": {description: Deleted}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/InUse"}
        "412": {$ref: "#/components/responses/Stale"}
        "428": {$ref: "#/components/responses/NoPrecondition"}
        default: {$ref: "#/components/responses/Problem"}
  /overrides:
    get:
      operationId: listOverrides
      summary: List overrides, those of accounts first, expired ones too
      parameters:
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
        - $ref: "#/components/parameters/size"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/OverrideList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /overrides/lasting:
    parameters:
      - $ref: "#/components/parameters/subject"
      - $ref: "#/components/parameters/account"
    get:
      operationId: getLastingOverride
      summary: Read the lasting override of a subject or an account
      responses:
        "200": {$ref: "#/components/responses/Override"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putLastingOverride
      summary: Create or replace the lasting override of a subject or an account
      parameters:
        - $ref: "#/components/parameters/ifMatch"
        - $ref: "#/components/parameters/ifNoneMatch"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Override"}}}
      responses:
        "200": {$ref: "#/components/responses/Override"}
        "201": {$ref: "#/components/responses/Override"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/InUse"}
        "412": {$ref: "#/components/responses/Stale"}
        "422": {$ref: "#/components/responses/Invalid"}
        "428": {$ref: "#/components/responses/NoPrecondition"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: patchLastingOverride
      summary: Change some fields of the lasting override, creating it if need be
      parameters:
        - {name: If-Match, in: header, schema: {type: string}, description: "Optional: the ETag that the patch was worked out from."}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/OverridePatch"}}}
      responses:
        "200": {$ref: "#/components/responses/Override"}
        "204": {description: The customer has no such override now}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409":
          description: The limiter has a fixed catalog, so it would never see the change
          content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
        "412": {$ref: "#/components/responses/Stale"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteLastingOverride
      summary: Delete the lasting override of a subject or an account
      parameters:
        - $ref: "#/components/parameters/ifMatch"
      responses:
        "204": {description: Deleted}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/InUse"}
        "412": {$ref: "#/components/responses/Stale"}
        "428": {$ref: "#/components/responses/NoPrecondition"}
        default: {$ref: "#/components/responses/Problem"}
  /overrides/temporary:
    parameters:
      - $ref: "#/components/parameters/subject"
      - $ref: "#/components/parameters/account"
    get:
      operationId: getTemporaryOverride
      summary: Read the temporary override of a subject or an account
      responses:
        "200": {$ref: "#/components/responses/Override"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putTemporaryOverride
      summary: Create or replace the temporary override of a subject or an account
      parameters:
        - $ref: "#/components/parameters/ifMatch"
        - $ref: "#/components/parameters/ifNoneMatch"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Override"}}}
      responses:
        "200": {$ref: "#/components/responses/Override"}
        "201": {$ref: "#/components/responses/Override"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/InUse"}
        "412": {$ref: "#/components/responses/Stale"}
        "422": {$ref: "#/components/responses/Invalid"}
        "428": {$ref: "#/components/responses/NoPrecondition"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: patchTemporaryOverride
      summary: Change some fields of the temporary override, creating it if need be
      parameters:
        - {name: If-Match, in: header, schema: {type: string}, description: "Optional: the ETag that the patch was worked out from."}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/OverridePatch"}}}
      responses:
        "200": {$ref: "#/components/responses/Override"}
        "204": {description: The customer has no such override now}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409":
          description: The limiter has a fixed catalog, so it would never see the change
          content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
        "412": {$ref: "#/components/responses/Stale"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteTemporaryOverride
      summary: Delete the temporary override of a subject or an account
      parameters:
        - $ref: "#/components/parameters/ifMatch"
      responses:
        "204": {description: Deleted}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/InUse"}
        "412": {$ref: "#/components/responses/Stale"}
        "428": {$ref: "#/components/responses/NoPrecondition"}
        default: {$ref: "#/components/responses/Problem"}
  /overrides/lasting/sequence:
    parameters:
      - $ref: "#/components/parameters/subject"
      - $ref: "#/components/parameters/account"
    get:
      operationId: getLastingSequence
      summary: Read the highest sequence of the patches to the lasting override
      responses:
        "200":
          description: The sequence, which outlives the override
          content: {application/json: {schema: {$ref: "#/components/schemas/Sequence"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: clearLastingSequence
      summary: Forget that sequence, so that the next patch is applied whatever its own
      responses:
        "204": {description: There is none now}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /overrides/temporary/sequence:
    parameters:
      - $ref: "#/components/parameters/subject"
      - $ref: "#/components/parameters/account"
    get:
      operationId: getTemporarySequence
      summary: Read the highest sequence of the patches to the temporary override
      responses:
        "200":
          description: The sequence, which outlives the override
          content: {application/json: {schema: {$ref: "#/components/schemas/Sequence"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: clearTemporarySequence
      summary: Forget that sequence, so that the next patch is applied whatever its own
      responses:
        "204": {description: There is none now}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /customer:
    get:
      operationId: explainCustomer
      summary: Explain a caller's tier, limits and live use
      description: What the query leaves out is taken from the caller's last request. An empty parameter means that the token has none.
      parameters:
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
        - {name: tier, in: query, schema: {type: string}, description: "The tier that the token claims."}
        - {name: address, in: query, schema: {type: string}, description: "The key of limits counted by address. Alone, it names an anonymous caller."}
      responses:
        "200":
          description: Where the caller stands
          content: {application/json: {schema: {$ref: "#/components/schemas/Standing"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /customer/reset:
    post:
      operationId: resetCustomer
      summary: Zero the counters and running periods of a subject or an account
      description: A limit counted by account needs the account's reset. A reset cannot be rolled back.
      parameters:
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
      responses:
        "204": {description: Reset}
        "403": {$ref: "#/components/responses/Forbidden"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
  /counters/clear:
    post:
      operationId: clearCounters
      summary: Zero the counters of an address or a key, as to unlock a login
      description: With Redis it reaches every instance. With memory counters it reaches only the one that answers. It is logged, and is not in the history.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              description: Either key or address.
              properties:
                key: {type: string, description: "The value that the application counts, under whichever key:NAME."}
                address: {type: string, description: "An IPv6 address stands for its network."}
                agent: {type: string, description: "With address, also clears the counters by ip+agent of this User-Agent."}
      responses:
        "200":
          description: Cleared
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [cleared, every_instance]
                properties:
                  every_instance: {type: boolean}
                  cleared:
                    type: array
                    description: The counters of tiers' and policies' limits that were not at zero.
                    items:
                      type: object
                      additionalProperties: false
                      required: [limit, used]
                      properties:
                        limit: {type: string}
                        used: {type: integer, format: int64}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /credits:
    parameters:
      - $ref: "#/components/parameters/subject"
      - $ref: "#/components/parameters/account"
    get:
      operationId: listCredits
      summary: List credits with their balances, and barred IDs, the latest first
      parameters:
        - {name: id, in: query, schema: {type: string}, description: "A credit's ID."}
        - {name: limit, in: query, schema: {type: string}, description: "The name of a quota."}
        - {name: live, in: query, schema: {type: boolean, default: false}, description: "Only those that have something left."}
        - $ref: "#/components/parameters/size"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/CreditList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: addCredits
      summary: Give a subject or an account credits for one quota
      description: It is safe to repeat. The same credit again changes nothing, and nor does one whose ID is barred; the answer's state says which.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Credit"}}}
      responses:
        "200": {$ref: "#/components/responses/CreditBalance"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409":
          description: A different credit has the ID, or the limiter has a fixed catalog
          content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
        "422": {$ref: "#/components/responses/InvalidCredit"}
        default: {$ref: "#/components/responses/Problem"}
  /credits/void:
    post:
      operationId: voidCredits
      summary: Take back what is left of a credit of a subject or an account
      description: It is safe to repeat, and cannot be rolled back. An unknown ID is barred, so that no credit can be added under it later.
      parameters:
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
        - {name: id, in: query, required: true, schema: {type: string}, description: "The credit's ID, percent-encoded."}
      responses:
        "200": {$ref: "#/components/responses/CreditBalance"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "422": {$ref: "#/components/responses/InvalidCredit"}
        default: {$ref: "#/components/responses/Problem"}
  /usage:
    get:
      operationId: listUsage
      summary: List recorded quota periods, the latest first
      parameters:
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
        - {name: limit, in: query, schema: {type: string}, description: "The name of a limit."}
        - {name: from, in: query, schema: {type: string, format: date-time}, description: "Only periods that end after this."}
        - {name: to, in: query, schema: {type: string, format: date-time}, description: "Only periods that start before this."}
        - $ref: "#/components/parameters/size"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/UsageList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /usage/fullest:
    get:
      operationId: listFullestQuotas
      summary: List the running periods closest to their quota
      parameters:
        - {name: shadow, in: query, schema: {type: boolean, default: false}, description: "List the shadow quotas that are used up instead."}
        - $ref: "#/components/parameters/size"
      responses:
        "200":
          description: The fullest first
          content: {application/json: {schema: {$ref: "#/components/schemas/UsageList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /refusals:
    get:
      operationId: listRefusals
      summary: List the callers that were refused in the last hour
      description: Each item adds up one caller's refusals by one limit, since they last went an hour without one.
      parameters:
        - {name: shadow, in: query, schema: {type: boolean, default: false}, description: "List instead whom shadow limits would have refused in the last day, or in a quota's running period."}
        - {name: denied, in: query, schema: {type: boolean, default: false}, description: "List instead who got 403 from their plan."}
        - {name: anonymous, in: query, schema: {type: boolean, default: false}, description: "List addresses instead of customers."}
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
        - $ref: "#/components/parameters/address"
        - $ref: "#/components/parameters/size"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: The latest first
          content: {application/json: {schema: {$ref: "#/components/schemas/RefusalList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /refusals/minutes:
    get:
      operationId: listRefusalMinutes
      summary: List refusals, shadow refusals and denials by caller, limit and minute
      description: An item that names no caller sums those who were too many to list.
      parameters:
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
        - $ref: "#/components/parameters/address"
        - {name: from, in: query, schema: {type: string}, description: "Only minutes that end after this time."}
        - {name: to, in: query, schema: {type: string}, description: "Only minutes that start before this time."}
        - $ref: "#/components/parameters/size"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: The latest minute first
          content: {application/json: {schema: {$ref: "#/components/schemas/RefusalList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /callers:
    get:
      operationId: listCallers
      summary: Find the subjects and accounts that have been seen
      parameters:
        - {name: q, in: query, schema: {type: string}, description: "A part of the subject, the account or the address, in any case."}
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
        - $ref: "#/components/parameters/address"
        - $ref: "#/components/parameters/size"
      responses:
        "200":
          description: The latest first
          content: {application/json: {schema: {$ref: "#/components/schemas/CallerList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /traffic:
    get:
      operationId: listTraffic
      summary: List each tier's allowed, refused and denied requests
      parameters:
        - {name: from, in: query, schema: {type: string}, description: "At most 1,440 minutes or hours ago. The default gives 60."}
        - {name: by, in: query, schema: {type: string, enum: [minute, hour], default: minute}, description: "The span of each item."}
      responses:
        "200":
          description: The earliest first. Spans without requests are left out
          content: {application/json: {schema: {$ref: "#/components/schemas/TrafficList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /activity:
    delete:
      operationId: eraseActivity
      summary: Erase a subject's or an account's last seen tiers, accounts and addresses, and their refusals
      description: Overrides, credits, quota usage and the history are kept.
      parameters:
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
      responses:
        "204": {description: Erased}
        "403": {$ref: "#/components/responses/Forbidden"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
  /history:
    get:
      operationId: listHistory
      summary: List changes, the latest first
      parameters:
        - {name: kind, in: query, schema: {$ref: "#/components/schemas/Kind"}, description: "What was changed."}
        - {name: name, in: query, schema: {type: string}, description: "The name of a tier or a policy."}
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/account"
        - $ref: "#/components/parameters/size"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/ChangeList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Problem"}
  /history/{id}/rollback:
    post:
      operationId: rollBack
      summary: Put an item back as it was before a change
      parameters:
        - {name: id, in: path, required: true, schema: {type: integer, format: int64}}
        - {name: whole, in: query, schema: {type: boolean}, description: "Also undo the other changes of the same write, such as an apply: all or none."}
      responses:
        "200":
          description: The new changes
          content: {application/json: {schema: {$ref: "#/components/schemas/ChangeList"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/CannotUndo"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    basic: {type: http, scheme: basic, description: "If the application's authoriser checks a name and a password."}
    bearer: {type: http, scheme: bearer, description: "If the application's authoriser checks a token."}

  parameters:
    name: {name: name, in: path, required: true, schema: {type: string, pattern: "^[A-Za-z0-9_-]{1,64}$"}}
    subject: {name: subject, in: query, schema: {type: string}, description: "Exact bytes, percent-encoded. Only /customer, /callers and the lists of refusals take both a subject and an account."}
    account: {name: account, in: query, schema: {type: string}, description: "Exact bytes, percent-encoded."}
    address: {name: address, in: query, schema: {type: string}, description: "An IPv6 address stands for its network."}
    size: {name: size, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
    after: {name: after, in: query, schema: {type: string}, description: The "next" of the previous page.}
    ifMatch: {name: If-Match, in: header, schema: {type: string}, description: "The ETag that was read, or * for any. Required if the item exists."}
    ifNoneMatch: {name: If-None-Match, in: header, schema: {type: string}, description: "With *, an item that exists gives 412 instead of 428."}

  headers:
    ETag: {schema: {type: string}, description: "Changes with the item's content, even after an edit in plain SQL."}

  responses:
    DefaultTier:
      description: The default tier
      headers: {ETag: {$ref: "#/components/headers/ETag"}}
      content: {application/json: {schema: {$ref: "#/components/schemas/DefaultTier"}}}
    Tier:
      description: The tier
      headers: {ETag: {$ref: "#/components/headers/ETag"}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Tier"}}}
    Policy:
      description: The policy
      headers: {ETag: {$ref: "#/components/headers/ETag"}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}
    Override:
      description: The override
      headers: {ETag: {$ref: "#/components/headers/ETag"}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Override"}}}
    CreditBalance:
      description: The credit as it is now
      content: {application/json: {schema: {$ref: "#/components/schemas/CreditBalance"}}}
    InvalidCredit:
      description: The credit cannot be stored, and errors says why
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Forbidden:
      description: The authoriser refused, or a write came from another site. An authoriser may send its own answer instead, such as 401
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    NotFound:
      description: There is no such item or change
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    InUse:
      description: Something still refers to the item, or credits are left for a quota that would be removed. The detail names them
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    CannotUndo:
      description: The item has changed since or is in use, or the change is a usage reset or a credit
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Stale:
      description: Someone else changed the item after it was read
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Invalid:
      description: The catalog would be invalid, and errors lists every fault
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    NoPrecondition:
      description: The item exists, and If-Match is missing
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Problem:
      description: "400 for a bad query or malformed JSON, 403 if unauthorised or cross-site, 413, 415, or 503 if a store fails"
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    Base64: {type: boolean, description: "True if the subject and account beside it are in base64, because one is not UTF-8."}
    Kind: {type: string, enum: [tier, policy, override, default_tier, usage, credit]}
    Period: {type: string, enum: [day, week, month, year]}
    Limit:
      type: object
      additionalProperties: false
      required: [name, algorithm, limit]
      properties:
        name: {type: string, description: "In an override, search.burst names a limit of the policy search."}
        algorithm: {type: string, enum: [token_bucket, sliding_window, fixed_window, concurrency, quota]}
        limit: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        refill: {type: integer, format: int64}
        window: {type: string, examples: [10s, 1d]}
        segments: {type: integer}
        period: {$ref: "#/components/schemas/Period"}
        timezone: {type: string}
        by: {type: string, description: "caller, account, ip, ip+agent, all or key:NAME"}
        per_seat: {type: boolean, description: "Multiplies limit and refill by the seats of the counter's owner."}
        max_overage: {type: integer, format: int64, minimum: 0, maximum: 1000000000000, description: "How far a quota may be used past its allowance and credits, in each period."}
        unit: {type: string, description: "cost, requests or meter:NAME", examples: [requests, "meter:input_tokens"]}
        refund: {type: array, items: {type: string, examples: [5xx, "404"]}}
        shadow: {type: boolean}
        hidden: {type: boolean, description: "Enforced, but left out of headers and usage answers."}
        queue: {$ref: "#/components/schemas/Queue"}
    Queue:
      type: object
      additionalProperties: false
      required: [size]
      properties:
        size: {type: integer}
        order: {type: string, enum: [oldest_first, newest_first]}
        max_wait: {type: string}
    DefaultTier:
      type: object
      additionalProperties: false
      required: [default_tier]
      properties:
        default_tier: {type: string}
    Tier:
      type: object
      description: Has limits, or is unlimited, or is denied.
      additionalProperties: false
      properties:
        rank: {type: integer}
        unlimited: {type: boolean}
        deny: {type: boolean, description: "The tier gets 403, except under a policy with allow_denied."}
        limits: {type: array, items: {$ref: "#/components/schemas/Limit"}}
    PolicyTier:
      type: object
      description: Has limits, or is unlimited, or is denied.
      additionalProperties: false
      properties:
        unlimited: {type: boolean}
        deny: {type: boolean, description: "The tier gets 403 on the policy's routes."}
        limits: {type: array, items: {$ref: "#/components/schemas/Limit"}}
    Policy:
      type: object
      additionalProperties: false
      properties:
        limits: {type: array, items: {$ref: "#/components/schemas/Limit"}}
        tiers: {type: object, additionalProperties: {$ref: "#/components/schemas/PolicyTier"}}
        skip: {type: array, items: {type: string}}
        deny: {type: boolean, description: "In place of limits: every tier that is not listed under tiers gets 403."}
        allow_denied: {type: boolean, description: "Lets in the tiers that have deny."}
    Override:
      type: object
      additionalProperties: false
      properties:
        subject: {type: string, writeOnly: true, description: "Optional, and must equal the query's."}
        account: {type: string, writeOnly: true, description: "Optional, and must equal the query's."}
        tier: {type: string}
        seats: {type: integer, format: int64, minimum: 1, maximum: 1000000000000}
        next: {$ref: "#/components/schemas/Next"}
        limits: {type: array, items: {$ref: "#/components/schemas/Limit"}}
        extras: {type: array, items: {$ref: "#/components/schemas/Extra"}}
        anchor: {type: string, format: date-time}
        expires: {type: string, format: date-time, description: "Required in a temporary override, and refused in a lasting one."}
        note: {type: string}
    Next:
      type: object
      description: On a lasting override only. From at, its tier and seats stand in for the override's own. It needs at least one of them.
      additionalProperties: false
      required: [at]
      properties:
        at: {type: string, format: date-time}
        tier: {type: string}
        seats: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
    Extra:
      type: object
      description: Changes whichever limit of its name applies. It needs add, max_overage or both.
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string}
        add: {type: integer, format: int64, minimum: 1, maximum: 1000000000000}
        max_overage: {type: integer, format: int64, minimum: 0, maximum: 1000000000000, description: "Replaces the quota's own, so 0 allows none. On a lasting override only."}
    OverridePatch:
      type: object
      description: A field that is left out stays as it is, and null clears one that is not a list.
      additionalProperties: false
      properties:
        tier: {oneOf: [{type: string}, {type: "null"}], description: "Another tier clears next, unless the patch gives that too."}
        seats: {oneOf: [{type: integer, format: int64, minimum: 0, maximum: 1000000000000}, {type: "null"}]}
        next: {oneOf: [{$ref: "#/components/schemas/Next"}, {type: "null"}]}
        limits: {type: array, items: {$ref: "#/components/schemas/Limit"}, description: "Each replaces the one of its name."}
        remove_limits: {type: array, items: {type: string}}
        extras: {type: array, items: {$ref: "#/components/schemas/Extra"}, description: "Each replaces the one of its name."}
        remove_extras: {type: array, items: {type: string}}
        anchor: {oneOf: [{type: string, format: date-time}, {type: "null"}]}
        expires: {type: string, format: date-time, description: "Required in a temporary override, and refused in a lasting one."}
        note: {oneOf: [{type: string}, {type: "null"}]}
        sequence: {type: integer, format: int64, description: "The billing system's order of events. A patch with a lower one than the highest so far changes nothing, and is no error."}
        restart_period: {type: boolean, description: "Close the running monthly and yearly periods, and start new ones from zero. It needs the lasting override and an anchor at most 5 minutes ahead, and acts once for each later anchor."}
    Sequence:
      type: object
      required: [sequence]
      properties:
        sequence: {type: integer, format: int64}
    TierEntry:
      type: object
      required: [name, tier]
      properties:
        name: {type: string}
        tier: {$ref: "#/components/schemas/Tier"}
    PolicyEntry:
      type: object
      required: [name, policy]
      properties:
        name: {type: string}
        policy: {$ref: "#/components/schemas/Policy"}
    OverrideEntry:
      type: object
      required: [temporary, etag, override]
      properties:
        subject: {type: string}
        account: {type: string}
        base64: {$ref: "#/components/schemas/Base64"}
        temporary: {type: boolean}
        etag: {type: string}
        override: {$ref: "#/components/schemas/Override"}
        invalid: {type: string, description: "What is wrong with rows that were edited in plain SQL."}
    Usage:
      type: object
      required: [name, period, start, end, used, limit, shadow, tier, from_credits, overage, excess]
      properties:
        subject: {type: string}
        account: {type: string}
        base64: {$ref: "#/components/schemas/Base64"}
        name: {type: string}
        period: {$ref: "#/components/schemas/Period"}
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
        used: {type: integer, format: int64}
        limit: {type: integer, format: int64, description: "The amount as of the last use in the period."}
        shadow: {type: boolean}
        tier: {type: string, description: "The tier as of the last use in the period."}
        from_credits: {type: integer, format: int64, description: "The part of used that credits paid for."}
        overage: {type: integer, format: int64, description: "The part of used that is to be billed as overage."}
        excess: {type: integer, format: int64, description: "The part of used that passed beyond the cap. Nobody agreed to pay for it."}
    Credit:
      type: object
      additionalProperties: false
      required: [id, limit, amount]
      properties:
        id: {type: string, minLength: 1, description: "Up to 255 bytes, compared byte for byte. It is unique for the customer for ever."}
        limit: {type: string, description: "A quota's name as in the headers.", examples: [monthly, completions.tokens]}
        amount: {type: integer, format: int64, minimum: 1, maximum: 1000000000000}
        expires: {type: string, format: date-time, description: "In the future. Without it, the credit never expires."}
        note: {type: string, description: "Up to 4,096 bytes."}
    CreditBalance:
      type: object
      description: A barred ID has no limit, and an amount of 0.
      required: [id, amount, spent, left, state]
      properties:
        subject: {type: string}
        account: {type: string}
        base64: {$ref: "#/components/schemas/Base64"}
        id: {type: string}
        limit: {type: string}
        amount: {type: integer, format: int64}
        expires: {type: string, format: date-time}
        note: {type: string}
        spent: {type: integer, format: int64, description: "It trails the live counter by about a second."}
        left: {type: integer, format: int64, description: "What can still be spent, which is 0 unless the credit is live."}
        state: {type: string, enum: [live, spent, expired, voided, barred]}
        added: {type: string, format: date-time}
        voided: {type: string, format: date-time}
    Refusal:
      type: object
      required: [tier, name, count, since, last]
      properties:
        subject: {type: string}
        account: {type: string}
        base64: {$ref: "#/components/schemas/Base64"}
        address: {type: string}
        tier: {type: string}
        kind: {type: string, enum: [refused, shadow, denied]}
        name: {type: string, description: "The limit. For a denial, the policy, or empty."}
        count: {type: integer, format: int64}
        since: {type: string, format: date-time}
        last: {type: string, format: date-time}
        counter: {type: string, enum: [subject, account, address, agent, key, all], description: "Whose counter it was. This and the rest describe the last request."}
        needed: {type: integer, format: int64, description: "The size of the charge."}
        meter: {type: string, description: "What the limit counts, if that is a meter."}
        used: {type: integer, format: int64}
        limit: {type: integer, format: int64}
        retry_after: {type: integer, format: int64, description: "The seconds that the caller was told to wait, if any."}
    Scope:
      type: string
      enum: [fleet, instance]
      description: Whose requests the answer covers. It is this instance's alone if the limiter saves no activity, or the database has failed.
    Caller:
      type: object
      required: [tier, last_seen]
      properties:
        subject: {type: string}
        account: {type: string}
        base64: {$ref: "#/components/schemas/Base64"}
        address: {type: string, description: "Known only where a limit counts by it."}
        claimed_tier: {type: string}
        tier: {type: string, description: "The one that applied to their last request."}
        last_seen: {type: string, format: date-time, description: "It can trail by a minute."}
    CallerList:
      type: object
      required: [items, scope]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Caller"}}
        scope: {$ref: "#/components/schemas/Scope"}
    Traffic:
      type: object
      required: [start, tier, allowed, refused, denied]
      properties:
        start: {type: string, format: date-time}
        tier: {type: string}
        allowed: {type: integer, format: int64}
        refused: {type: integer, format: int64}
        denied: {type: integer, format: int64}
    TrafficList:
      type: object
      required: [items, scope]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Traffic"}}
        scope: {$ref: "#/components/schemas/Scope"}
    Change:
      type: object
      required: [id, time, actor, kind, before, after]
      properties:
        id: {type: integer, format: int64}
        time: {type: string, format: date-time}
        actor: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string, description: "A tier's or a policy's, or a credit's ID."}
        subject: {type: string}
        account: {type: string}
        base64: {$ref: "#/components/schemas/Base64"}
        temporary: {type: boolean}
        before: {type: string, description: "Text for people, whose layout may change. Empty for a creation."}
        after: {type: string, description: "Empty for a deletion, and for a voided credit. Both are empty for a barred ID."}
        undoes: {type: integer, format: int64, description: "The change that this one rolled back."}
        others: {type: integer, description: "How many other changes the same write made."}
    TierList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/TierEntry"}}
        next: {type: string, description: "Absent on the last page."}
        invalid: {type: string, description: "What is wrong with rows that were edited in plain SQL."}
    PolicyList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/PolicyEntry"}}
        next: {type: string, description: "Absent on the last page."}
        invalid: {type: string, description: "What is wrong with rows that were edited in plain SQL."}
    OverrideList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/OverrideEntry"}}
        next: {type: string, description: "Absent on the last page."}
    UsageList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Usage"}}
        next: {type: string, description: "Absent on the last page."}
    CreditList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/CreditBalance"}}
        next: {type: string, description: "Absent on the last page."}
    RefusalList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Refusal"}}
        next: {type: string, description: "Absent on the last page."}
        scope: {$ref: "#/components/schemas/Scope"}
    ChangeList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Change"}}
        next: {type: string, description: "Absent on the last page."}
    Standing:
      type: object
      required: [summary, tier, tier_reason, limits]
      properties:
        subject: {type: string}
        account: {type: string}
        base64: {$ref: "#/components/schemas/Base64"}
        address: {type: string}
        claimed_tier: {type: string}
        last_seen: {type: string, format: date-time, description: "Absent if no request of theirs is on record. It can trail by a minute."}
        guessed: {type: boolean, description: "True if their token was neither seen nor given, so that the tier and limits may not be theirs."}
        scope: {$ref: "#/components/schemas/Scope"}
        seats: {type: integer, format: int64}
        summary: {type: string, description: "Sentences for people, whose wording may change."}
        tier: {type: string}
        tier_reason: {type: string, enum: [anonymous, override, claim, default]}
        tier_override: {$ref: "#/components/schemas/Origin"}
        denied: {type: boolean, description: "True if the tier is denied."}
        denied_policies: {type: array, items: {type: string}, description: "The policies whose routes answer the tier with 403."}
        limits: {type: array, items: {$ref: "#/components/schemas/LimitStanding"}}
    Origin:
      type: object
      description: The override that set a tier or a limit.
      properties:
        subject: {type: string}
        account: {type: string}
        base64: {$ref: "#/components/schemas/Base64"}
        expires: {type: string, format: date-time}
        note: {type: string}
    LimitStanding:
      type: object
      required: [name, definition, source, refusing, recent_refusals]
      properties:
        name: {type: string}
        definition: {$ref: "#/components/schemas/Limit", description: "Its amounts include the caller's seats and extras."}
        source: {type: string, enum: [tier, policy, override]}
        override: {$ref: "#/components/schemas/Origin"}
        use: {$ref: "#/components/schemas/Use"}
        refusing: {type: boolean, description: "True if their next request would not fit at once."}
        waiting: {type: boolean, description: "True if it would then wait in the limit's queue, and pass."}
        recent_refusals: {type: integer, format: int64, description: "Since they last went an hour without one."}
    Use:
      type: object
      description: Absent if the limit counts by something that is not known, such as a key of the application.
      required: [counter, used, remaining]
      properties:
        counter: {type: string, enum: [subject, account, address, all]}
        used: {type: integer, format: int64}
        remaining: {type: integer, format: int64}
        reset_at: {type: string, format: date-time, description: "When the limit is whole again."}
        parts:
          type: object
          description: Only for a quota to which credits or overage apply. The last four add up to its use.
          properties:
            allowance: {type: integer, format: int64}
            credits_left: {type: integer, format: int64}
            max_overage: {type: integer, format: int64}
            from_allowance: {type: integer, format: int64}
            from_credits: {type: integer, format: int64}
            overage: {type: integer, format: int64}
            excess: {type: integer, format: int64}
    Problem:
      type: object
      required: [type, title, status, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        errors: {type: array, items: {$ref: "#/components/schemas/Fault"}}
    Fault:
      type: object
      required: [message]
      properties:
        tier: {type: string}
        policy: {type: string}
        limit: {type: string}
        limit_number: {type: integer, description: "The position of the limit in its list, from 1."}
        extra: {type: string}
        extra_number: {type: integer, description: "The position of the extra in its list, from 1."}
        field: {type: string}
        message: {type: string}
