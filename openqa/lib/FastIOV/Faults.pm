# As each stage of a start ends, the call is cancelled or a process is killed. The pod leaves nothing. A running pod keeps its traffic.
package FastIOV::Faults;
use Mojo::Base 'FastIOV::Test', -signatures;
use testapi;

# A module that has a pool waits here until that is full.
sub await_pool ($self) { return }

# A pool that has refilled holds as much as before, under other names, numbers and addresses, and in another order.
sub masked ($self, $census) {
    my ($pages) = $census =~ /^(\d+[ ]huge[ ]pages)/mx;
    return join q{ }, $pages, sort map { /\d/x ? 'N' : $_ } split q{ }, $census;
}

sub break_each ($self, $victim, @stages) {
    $self->await_pool;
    my ($census, $bystander, @outcomes) = ($self->census, $self->kept('pods')->[0]{ip});
    for my $stage (@stages) {
        push @outcomes, "$stage: " . $self->output_of(<<~"END");
            labtool fault $stage $victim
            ip netns exec peer /var/tmp/busybox ping -c 1 -W 120 $bystander >/dev/null
            END
        $self->await_pool;
        $self->expect_census($census, "after the loss of $victim at $stage");
    }
    record_info($victim, join "\n", @outcomes);
    return;
}

# %first has the first stage at whose end each of the pod's own processes can be found.
sub break_all ($self, $stages, %first) {
    for my $victim (qw(caller qemu virtiofsd shim daemon containerd)) {
        my @stages = @{$stages};
        shift @stages while $stages[0] ne ($first{$victim} // 'cni');
        $self->break_each($victim, @stages);
    }
    return;
}

1;
