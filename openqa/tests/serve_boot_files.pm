# The worker serves the release with the dnsmasq.conf that comes with it.
use Mojo::Base 'FastIOV::Test', -signatures;
use Carp 'croak';
use FastIOV::Machine 'node_toml';
use Mojo::File 'path';
use POSIX '_exit';
use testapi;

# The server ends with the job.
sub start (@command) {
    return if fork // croak "fork: $!";
    exec('setpriv', '--pdeathsig', 'TERM', @command) or _exit(1);
}

sub run ($self, @) {
    my $release = path(get_required_var('RELEASE_DIR'))->realpath;
    my $served = path('www/fastiov')->make_path;
    symlink $_, $served->child($_->basename) for $release->list->each;
    $served->child('node.toml')->spew(node_toml() . "[node]\nhostname = 'fastiov-netbooted'\n");

    for ('address add 192.0.2.1/24 dev eth0', 'link set eth0 up') {
        system('ip', split) == 0 or croak "ip $_ failed";
    }
    start(qw(busybox httpd -f -p 192.0.2.1:80 -h www));
    my @signed_ipxe = get_var('SECURE_BOOT') ? "--tftp-root=$release" : ();
    start(qw(dnsmasq --no-daemon --leasefile-ro --no-ping), "--conf-file=$release/dnsmasq.conf", @signed_ipxe);
    # The firmware may have given up on the network by now.
    power('reset');
    return;
}

1;
