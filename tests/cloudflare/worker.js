// The built Worker, on a D1 that keeps the real limits. With HOOKWAKE_TEST_CONTROLS, tests can
// also read the meter, plant faults and fire the cron under /test-controls.
import Gateway, { Belfry as BuiltBelfry } from "../../functions/hosts/cloudflare/build/index.js";
import { D1Database, faults, meter } from "./d1.js";
import { asAtCloudflare } from "./front.js";

let bellIsBroken = false;

const limited = (env) => ({ ...env, DB: new D1Database(env.DB) });

async function control(request, env, ctx) {
  const { faults: planted, breakBell, cron } = await request.json();
  if (planted) faults.splice(0, faults.length, ...planted);
  bellIsBroken = breakBell ?? bellIsBroken;
  if (cron) await new Gateway(ctx, limited(env)).scheduled({ cron, scheduledTime: Date.now() });
  return Response.json({ ...meter, faults });
}

export default {
  fetch(request, env, ctx) {
    if (env.HOOKWAKE_TEST_CONTROLS && request.url.endsWith("/test-controls")) return control(request, env, ctx);
    meter.requests += 1;
    return asAtCloudflare(request, (forwarded) => new Gateway(ctx, limited(env)).fetch(forwarded));
  },
};

export class Belfry {
  constructor(state, env) {
    this.anew = () => new BuiltBelfry(state, limited(env));
    this.built = this.anew();
  }

  fetch(request) {
    if (bellIsBroken) throw new Error("the bell is broken");
    meter.requests += 1;
    return this.built.fetch(request);
  }

  alarm() {
    meter.requests += 1;
    // Its work can outlast it, so each counts its own queries.
    return this.anew().alarm();
  }

  webSocketMessage(...event) {
    meter.requests += 1;
    return this.built.webSocketMessage(...event);
  }

  webSocketClose(...event) {
    return this.built.webSocketClose(...event);
  }

  webSocketError(...event) {
    return this.built.webSocketError(...event);
  }
}
