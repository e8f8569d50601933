// Prints the JSON Schema of a dashboard, from the types that Grafana publishes.
const {createGenerator} = require('ts-json-schema-generator');

const path = `${process.env.NODE_PATH}/@grafana/schema/dist/esm/raw/dashboard/x/dashboard_types.gen.d.ts`;
const generator = createGenerator({path, skipTypeCheck: true, jsDoc: 'none'});
console.log(JSON.stringify(generator.createSchema('Dashboard')));
