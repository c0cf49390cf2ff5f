/** ActiveMQ, within this JVM alone, with one queue that nobody reads. Argument: its messages, of 1 kB each. */
public class Broker {
    public static void main(String[] arguments) throws Exception {
        Object broker = Reflect.make("org.apache.activemq.broker.BrokerService");
        Reflect.call(broker, "setPersistent", false);
        Reflect.call(broker, "setUseJmx", false);
        // The broker would otherwise stop the producer before the heap is full.
        Object policy = Reflect.make("org.apache.activemq.broker.region.policy.PolicyEntry");
        Reflect.call(policy, "setProducerFlowControl", false);
        Object policies = Reflect.make("org.apache.activemq.broker.region.policy.PolicyMap");
        Reflect.call(policies, "setDefaultEntry", policy);
        Reflect.call(broker, "setDestinationPolicy", policies);
        Reflect.call(broker, "start");

        Object factory = Reflect.make("org.apache.activemq.ActiveMQConnectionFactory", "vm://localhost?create=false");
        Object connection = Reflect.call(factory, "createConnection");
        Reflect.call(connection, "start");
        Object session = Reflect.call(connection, "createSession", false, 1);
        Background.Work forgotten = sender(session, "orders.audit"), read = sender(session, "orders.live");
        Object reading = Reflect.call(connection, "createSession", false, 1);
        Object consumer = Reflect.call(reading, "createConsumer", Reflect.call(reading, "createQueue", "orders.live"));
        Background.Work passOne = () -> {
            read.run();
            Reflect.call(consumer, "receive");
        };
        passOne.run();
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--) forgotten.run();
        Background.whenBusy("trader", passOne);
        Background.serve();
    }

    static Background.Work sender(Object session, String queue) throws Exception {
        Object producer = Reflect.call(session, "createProducer", Reflect.call(session, "createQueue", queue));
        return () -> {
            Object message = Reflect.call(session, "createBytesMessage");
            Reflect.call(message, "writeBytes", (Object) new byte[1000 * Background.SCALE]);
            Reflect.call(producer, "send", message);
        };
    }
}
