import java.lang.reflect.Field;
import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.MetaStoreUtils;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.hive.shims.ShimLoader;
import org.apache.hadoop.hive.thrift.HadoopThriftAuthBridge;
import org.apache.hadoop.hive.thrift.HiveDelegationTokenManager;
import org.apache.hadoop.hive.thrift.TUGIContainingTransport;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive 2.3's metastore on one address, since its own main method listens on every interface. */
public class LoopbackMetastore {
    public static void main(String[] hostAndPort) throws Exception {
        HiveConf conf = new HiveConf(HiveMetaStore.HMSHandler.class);
        IHMSHandler handler = RetryingHMSHandler.getProxy(
            conf, new HiveMetaStore.HMSHandler("metastore", conf, false), false);
        InetSocketAddress address =
            new InetSocketAddress(hostAndPort[0], Integer.parseInt(hostAndPort[1]));
        TThreadPoolServer.Args server = new TThreadPoolServer.Args(new TServerSocket(address));
        if (conf.getBoolean("hive.metastore.sasl.enabled", false)) {
            requireKerberos(server, conf, handler);
        } else {
            server.transportFactory(new TUGIContainingTransport.Factory());
            server.processor(new TUGIBasedProcessor(handler));
        }
        new TThreadPoolServer(server).serve();
    }

    static void requireKerberos(TThreadPoolServer.Args server, HiveConf conf, IHMSHandler handler)
            throws Exception {
        HadoopThriftAuthBridge.Server sasl = ShimLoader.getHadoopThriftAuthBridge().createServer(
            conf.get("hive.metastore.kerberos.keytab.file"),
            conf.get("hive.metastore.kerberos.principal"));
        HiveDelegationTokenManager tokens = new HiveDelegationTokenManager();
        tokens.startDelegationTokenSecretManager(
            conf, handler, HadoopThriftAuthBridge.Server.ServerMode.METASTORE);
        sasl.setSecretManager(tokens.getSecretManager());
        Field handlersTokens = HiveMetaStore.class.getDeclaredField("delegationTokenManager");
        handlersTokens.setAccessible(true);
        handlersTokens.set(null, tokens);
        server.transportFactory(
            sasl.createTransportFactory(MetaStoreUtils.getMetaStoreSaslProperties(conf)));
        server.processor(sasl.wrapProcessor(new ThriftHiveMetastore.Processor(handler)));
    }
}
